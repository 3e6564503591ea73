"""The benchmarks that are known by name. Each is defined in a file of this folder."""

import os
import re
from pkgutil import resolve_name

from .entry import Entry

# Each name, with the module and the variable of its entry. A module loads only when it is used.
BENCHMARKS = {
    "humaneval": "humaneval:ORIGINAL",
    "humaneval+": "humaneval:PLUS",
    "mbpp": "mbpp:ORIGINAL",
    "mbpp-sanitized": "mbpp:SANITIZED",
    "mbpp+": "mbpp:PLUS",
}
_OTHER_SPELLINGS = {"sanitizedmbpp": "mbpp-sanitized"}


def is_named(text: str) -> bool:
    return _known_name(text) is not None


def find_entry(text: str) -> Entry | None:
    """Return the benchmark of that name, in any spelling. A file of that name comes first."""
    name = _known_name(text)
    if name is None:
        return None
    entry: Entry = resolve_name(f"{__name__}.{BENCHMARKS[name]}")
    return entry


def _known_name(text: str) -> str | None:
    if os.path.isfile(text):
        return None
    names = {_letters(name): name for name in BENCHMARKS} | _OTHER_SPELLINGS
    return names.get(_letters(text))


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower().replace("+", "plus"))
