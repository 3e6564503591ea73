"""The files that a command reads, as its settings name them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..schemas.encodings import closeness, rules_of
from ..schemas.errors import InputError
from .corpus import ENDINGS
from .listing import list_files
from .reader import RECORD_ENDINGS

_MODEL_ENDINGS = (".json", ".txt", ".safetensors", ".bin", ".model", ".tiktoken", ".jinja", ".py")
_TABLES = ("benchmark", "shots_from", "samples", "file", "pairs", "references", "against", "runs", "predict")
_ENDINGS_BY_SETTING: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("model", "scorer", "candidates"), _MODEL_ENDINGS),
    **dict.fromkeys(("corpus", "held_out", "data"), ENDINGS),
    **dict.fromkeys((*_TABLES, "replies", "curves", "plan"), RECORD_ENDINGS),
}


class Source(NamedTuple):
    path: str  # a file, a folder or a pattern; or something else, such as the name of a hub model
    endings: tuple[str, ...] = ()  # of the files that are read in a folder

    def files(self) -> list[str]:
        """A source that holds none is left for the command's own reader to explain."""
        try:
            return list_files(self.path, self.endings)
        except InputError:
            return []


def sources_of(settings: Mapping[str, Any]) -> Iterator[Source]:
    for name, endings in _ENDINGS_BY_SETTING.items():
        value = settings.get(name)
        for path in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(path, (str, os.PathLike)) and path:
                yield Source(str(path), endings)


def local_files(sources: Iterable[Source]) -> Iterator[str]:
    for source in set(sources):
        if "://" not in (path := source.path.removeprefix("file://")):
            yield from Source(path, source.endings).files()


def check_encodings(setting: str, sources: Iterable[Source]) -> None:
    """Refuse a FILE=ENCODING for a file that is not read: the file that was meant would be misread."""
    if named := [file for file in rules_of(setting) if file]:
        paths = [path for source in set(sources) for path in source.files() or [source.path]]
        for file in named:
            if not any(closeness(file, path) for path in paths):
                raise InputError(f"--encoding names {file}, which is no input of this command")
