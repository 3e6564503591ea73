"""Which files of a folder hold a capability's items, and which its solved examples."""

import os
import re
from typing import NamedTuple

from .listing import list_files
from .reader import RECORD_ENDINGS
from .streams import split_name

_SPLITS = ("test", "val", "valid", "validation", "dev", "train")  # by preference, for items
_SPLIT = re.compile(rf"(?i)(?:(.*)[-_. ])?({'|'.join(_SPLITS)})(?:-\d+-of-\d+)?")


class Part(NamedTuple):
    path: str
    name: str  # of the capability
    split: str  # "" if neither the file's name nor its folder's has one


def find_parts(source: str) -> list[Part]:
    """Return the files, sorted by capability and then with the split that is best for items first."""
    paths = list_files(source, RECORD_ENDINGS)
    stems = {os.path.join(os.path.dirname(path), split_name(path)[0]) for path in paths}

    def is_sidecar(path: str) -> bool:  # such as NAME.results.json beside NAME.csv
        stem, dot, tag = split_name(path)[0].rpartition(".")
        if not dot or tag.lower() in _SPLITS:
            return False
        return os.path.join(os.path.dirname(path), stem) in stems

    parts = [_part(path) for path in paths if not is_sidecar(path)]
    return sorted(parts, key=lambda part: (part.name, ("", *_SPLITS).index(part.split)))


def _part(path: str) -> Part:
    stem = split_name(path)[0]
    folder = os.path.basename(os.path.dirname(os.path.abspath(path)))
    if match := _SPLIT.fullmatch(stem):
        return Part(path, match[1] or folder, match[2].lower())
    return Part(path, stem, folder.lower() if folder.lower() in _SPLITS else "")
