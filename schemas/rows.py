"""One record of a user's file, which knows where it came from."""

import json
import re
import unicodedata
from ast import literal_eval
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .errors import InputError

_STRING_THEN_STRING = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(\s+(?=['"]))?""")


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    """`Task ID` is `task_id`."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().replace("-", " ").split())


@lru_cache(maxsize=256)
def field_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(field_name(str(name)) for name in names)


def places_by_name(names: Iterable[str]) -> dict[str, list[int]]:
    """`Math` and `math` are one group, under the spelling that comes first."""
    groups: dict[str, tuple[str, list[int]]] = {}
    for at, name in enumerate(names):
        groups.setdefault(unicodedata.normalize("NFKC", name).casefold(), (name, []))[1].append(at)
    return dict(groups.values())


def structured(value: Any, never_text: bool = False) -> Any:
    """A table's cell holds a list as JSON, or as pandas prints it.

    `[]` and `[1, 2]` may be meant as text, unless the field is `never_text`.
    """
    if isinstance(value, str) and re.match(r"\s*[\[{]" + ("" if never_text else r"""\s*["'{]"""), value):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
        # An array is printed with no commas, which Python would read as one string.
        listed = _STRING_THEN_STRING.sub(lambda match: match[1] + "," * bool(match[2]), value.strip())
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(found := literal_eval(listed), (list, dict)):
                return found
    return value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Row:
    """Field names match in any letter case, and a null counts as absent."""

    sheet = ""  # its name, in a workbook with several
    line = ""  # as it stands in a JSON Lines file
    separator = ","  # in a CSV file

    def __init__(self, place: str, value: Any) -> None:
        self.place, self.value = place, value
        self._fields: dict[str, Any] = {}
        if isinstance(value, dict):
            names = field_names(own := tuple(value))
            self._fields = value if names == own else dict(zip(names, value.values(), strict=True))

    def __contains__(self, name: str) -> bool:
        return self._fields.get(name) is not None

    def names(self, name: str) -> bool:
        """Whether the field is there at all, even as a null."""
        return name in self._fields

    def get(self, *names: str, default: Any = None) -> Any:
        """Return the first of these fields that the row has."""
        for name in names:
            if (value := self._fields.get(name)) is not None:
                return value
        return default

    def text(self, *names: str) -> str:
        value = self.get(*names, default="")
        if not isinstance(value, str):
            raise self.error(f"`{next(filter(self.__contains__, names))}` must be text, not {value!r:.60}")
        # JSON can hold half a surrogate pair, which UTF-8 cannot.
        is_whole = value.isascii() or (self.line and "\\ud" not in self.line and "\\uD" not in self.line)
        return value if is_whole else value.encode(errors="backslashreplace").decode()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def lacks(self, wanted: str) -> InputError:
        found = ", ".join(
            f"a null {name}" if value is None else f"an empty {name}" if value == "" else name
            for name, value in self._fields.items()
        )
        if not isinstance(self.value, dict):
            found = f"only {self.value!r:.60}"
        return self.error(f"needs {wanted}, but has {found or 'no fields'}")
