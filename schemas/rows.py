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

_OPENS_CONTAINER = re.compile(r"\s*[\[{]")
_OPENS_CONTAINER_OF_TEXT = re.compile(r"""\s*[\[{]\s*["'{]""")
_STRING_THEN_STRING = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(\s+(?=['"]))?""")


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    """`Task ID` is `task_id`."""
    return "_".join(unicodedata.normalize("NFKC", name).lower().replace("-", " ").split())


@lru_cache(maxsize=256)
def field_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(field_name(str(name)) for name in names)


def indexes_by_name(names: Iterable[str]) -> dict[str, list[int]]:
    """Return the indices of each name. `Math` and `math` are one group, under the first spelling."""
    spellings: dict[str, str] = {}
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        spelling = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        indices.setdefault(spelling, []).append(index)
    return indices


def structured(value: Any, never_text: bool = False) -> Any:
    """Parse a cell that holds a list or an object, as JSON or as pandas prints it. Keep any other value.

    `[]` and `[1, 2]` may be meant as text, so they are parsed only if the field is `never_text`.
    """
    if not isinstance(value, str):
        return value
    if not (_OPENS_CONTAINER if never_text else _OPENS_CONTAINER_OF_TEXT).match(value):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    # An array is printed with no commas, which Python would read as one string.
    with_commas = _STRING_THEN_STRING.sub(lambda match: match[1] + ("," if match[2] else ""), value.strip())
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        parsed = literal_eval(with_commas)
        if isinstance(parsed, (list, dict)):
            return parsed
    return value


def as_text(value: object) -> str:
    """Return it as a text that UTF-8 can hold. Half a surrogate pair, which JSON allows, is escaped."""
    return str(value).encode(errors="backslashreplace").decode()


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Row:
    """Field names match in any letter case, and a null counts as absent."""

    sheet = ""  # its name, in a workbook with several
    line = ""  # as it stands in a JSON Lines file
    separator = ","  # in a CSV file

    def __init__(self, place: str, value: Any) -> None:
        self.place = place  # such as "data.csv, line 3"
        self.value = value
        self._fields: dict[str, Any] = {}
        if isinstance(value, dict):
            keys = tuple(value)
            names = field_names(keys)
            self._fields = value if names == keys else dict(zip(names, value.values(), strict=True))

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
        """Return the first of these fields, which must be text, or "" if the row has none of them."""
        value = self.get(*names, default="")
        if not isinstance(value, str):
            name = next(name for name in names if name in self)
            raise self.error(f"`{name}` must be text, not {value!r:.60}")
        # JSON can hold half a surrogate pair, which UTF-8 cannot. It shows in the line as an escape.
        if value.isascii() or (self.line and "\\ud" not in self.line and "\\uD" not in self.line):
            return value
        return as_text(value)

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def lacks(self, wanted: str) -> InputError:
        """Return an error that says what the row needs, and lists what it has."""
        if isinstance(self.value, dict):
            contents = ", ".join(_describe_field(name, value) for name, value in self._fields.items())
        else:
            contents = f"only {self.value!r:.60}"
        return self.error(f"needs {wanted}, but has {contents or 'no fields'}")


def _describe_field(name: str, value: Any) -> str:
    if value is None:
        return f"a null {name}"
    return f"an empty {name}" if value == "" else name
