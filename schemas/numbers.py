"""Numbers as people write them: `1.3B`, `13亿`, `1 600`, `2,75`."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from .rows import Row

_POWERS = {
    "": 0,
    "k": 3,
    "m": 6,
    "b": 9,
    "g": 9,
    "t": 12,
    "bn": 9,
    "千": 3,
    "万": 4,
    "百万": 6,
    "千万": 7,
    "thousand": 3,
    "million": 6,
    "billion": 9,
    "trillion": 12,
    "亿": 8,
    "百亿": 10,
    "千亿": 11,
    "万亿": 12,
}
_NUMBER = re.compile(rf"([-+]?[\d.,]*\d[.,]?)(e[-+]?\d{{1,3}})?({'|'.join(_POWERS)})")
_SPACER = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))|(?<!\d) | (?!\d)")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_AMBIGUOUS = "the comma may mark thousands or decimals. Write it without one, or with a point"
_OTHER = {".": ",", ",": "."}


def quantity(value: Any) -> Any:
    """A setting such as `1.3B` as a number."""
    return _value(value, decimal_mark([value]) or ".") if isinstance(value, str) else value


def short(number: float) -> str:
    """1,300,000,000 is `1.3B`."""
    number = float(f"{number:.3g}")
    unit = next((unit for unit in "TBMK" if 1 <= number / 10 ** _POWERS[unit.lower()] < 1000), "")
    return f"{number / 10 ** _POWERS[unit.lower()]:.3g}{unit}"


def read_numbers(rows: Sequence[Row], columns: Mapping[str, bool]) -> dict[str, list[float]]:
    """Return these columns, each marked by whether it holds counts.

    Only counts run to thousands. Whether their `1,234` has a decimal comma shows in the rest of the column,
    or else in the other columns.
    """
    cells = {name: [row.get(name) for row in rows] for name in columns}
    marks = {
        name: decimal_mark(cells[name]) if columns[name] else _only_mark(cells[name]) for name in columns
    }
    # A size with a unit is typed text, whatever the spreadsheet does with its numbers.
    bare = [name for name in columns if not any(str(cell)[-1:].isalpha() for cell in cells[name])]
    shown = {marks[name] for name in bare} - {None}
    numbers: dict[str, list[float]] = {name: [] for name in columns}
    for name, is_count in columns.items():
        mark = marks[name] or (next(iter(shown)) if is_count and len(shown) == 1 and name in bare else None)
        for row, cell in zip(rows, cells[name], strict=True):
            if cell is None or not str(cell).strip():
                raise row.lacks(f"a number in `{name}`")
            try:
                numbers[name].append(_value(str(cell), mark if isinstance(cell, str) else "."))
            except ValueError as error:
                raise row.error(f"`{name}` is {cell!r:.60}: {error}") from None
    return numbers


def with_point(row: Row, text: str, mark: str | None) -> str:
    """Write `2,5` as `2.5`. Any other text stays as it is."""
    if not re.fullmatch(r"-?\d+,\d+ ?%?", text) or mark == ".":
        return text
    if mark is None and _GROUPED[","].fullmatch(text.rstrip("% ")):
        raise row.error(f"the answer is {text!r}: {_AMBIGUOUS}")
    return text.replace(",", ".")


def _parts(text: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-").lstrip("'")
    return _NUMBER.fullmatch(_SPACER.sub("", plain))


def _shown_mark(parts: re.Match[str]) -> str | None:
    """The decimal mark that a number can only have."""
    marks = re.findall("[.,]", parts[1])
    if len(marks) > 1:
        return str(marks[-1] if marks[0] != marks[-1] else _OTHER[marks[0]])
    return marks[0] if marks and (parts[2] or not _GROUPED[marks[0]].fullmatch(parts[1])) else None


def decimal_mark(cells: Iterable[Any]) -> str | None:
    shown = {_shown_mark(parts) for cell in cells if isinstance(cell, str) and (parts := _parts(cell))}
    shown.discard(None)
    return shown.pop() if len(shown) == 1 else None


def _only_mark(cells: Iterable[Any]) -> str | None:
    used = {mark for cell in cells for mark in ".," if mark in str(cell)}
    return used.pop() if len(used) == 1 else None


def _value(text: str, mark: str | None) -> float:
    if not (parts := _parts(text)):
        raise ValueError("that is not a number such as 2.75, 1.3B or 6e9")
    mark = _shown_mark(parts) or mark
    if mark is None and "," in parts[1]:
        raise ValueError(_AMBIGUOUS)
    whole, _, fraction = parts[1].partition(mark := mark or ".")
    if (_OTHER[mark] in whole and not _GROUPED[_OTHER[mark]].fullmatch(whole)) or re.search("[.,]", fraction):
        raise ValueError("its points and commas make no number")
    digits = f"{whole.replace(_OTHER[mark], '')}.{fraction}{parts[2] or ''}"
    if not math.isfinite(number := float(Decimal(digits).scaleb(_POWERS[parts[3]]))):
        raise ValueError("that is too large")
    return number
