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
_NUMBER = re.compile(
    rf"(?P<digits>[-+]?[\d.,]*\d[.,]?)(?P<exponent>e[-+]?\d{{1,3}})?(?P<unit>{'|'.join(_POWERS)})"
)
_SPACER = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))|(?<!\d) | (?!\d)")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_AMBIGUOUS = "the comma may mark thousands or decimals. Write it without one, or with a point"
_OTHER_MARK = {".": ",", ",": "."}


def quantity(value: Any) -> Any:
    """Parse a setting such as `1.3B`. A value that is not text is returned as it is."""
    return _parse(value, decimal_mark([value]) or ".") if isinstance(value, str) else value


def short(number: float) -> str:
    """Write 1,300,000,000 as `1.3B`."""
    number = float(f"{number:.3g}")
    for unit in "TBMK":
        scaled = number / 10 ** _POWERS[unit.lower()]
        if 1 <= scaled < 1000:
            return f"{scaled:.3g}{unit}"
    return f"{number:.3g}"


def read_numbers(rows: Sequence[Row], columns: Mapping[str, bool]) -> dict[str, list[float]]:
    """Parse some columns of a table. `columns` says of each whether it holds counts.

    Only counts run to thousands. Whether their `1,234` has a decimal comma shows in the rest of the column,
    or else in the other columns.
    """
    cells = {name: [row.get(name) for row in rows] for name in columns}
    marks = {
        name: decimal_mark(cells[name]) if is_count else _only_mark(cells[name])
        for name, is_count in columns.items()
    }
    # A size with a unit was typed as text, so it does not follow the spreadsheet's number format.
    unitless = [name for name in columns if not any(str(cell)[-1:].isalpha() for cell in cells[name])]
    table_marks = {marks[name] for name in unitless} - {None}
    if len(table_marks) == 1:
        [table_mark] = table_marks
        for name in unitless:
            if columns[name]:
                marks[name] = table_mark
    return {name: [_read_number(row, name, marks[name]) for row in rows] for name in columns}


def _read_number(row: Row, name: str, mark: str | None) -> float:
    cell = row.get(name)
    if cell is None or not str(cell).strip():
        raise row.lacks(f"a number in `{name}`")
    try:
        return _parse(str(cell), mark if isinstance(cell, str) else ".")
    except ValueError as error:
        raise row.error(f"`{name}` is {cell!r:.60}: {error}") from None


def with_point(row: Row, text: str, mark: str | None) -> str:
    """Write `2,5` as `2.5`. Any other text stays as it is."""
    if not re.fullmatch(r"-?\d+,\d+ ?%?", text) or mark == ".":
        return text
    if mark is None and _GROUPED[","].fullmatch(text.rstrip("% ")):
        raise row.error(f"the answer is {text!r}: {_AMBIGUOUS}")
    return text.replace(",", ".")


def _match_number(text: str) -> re.Match[str] | None:
    plain = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-").lstrip("'")
    return _NUMBER.fullmatch(_SPACER.sub("", plain))


def _certain_mark(number: re.Match[str]) -> str | None:
    """Return the decimal mark that this number must have, or None if it could have either."""
    marks: list[str] = re.findall("[.,]", number["digits"])
    if not marks:
        return None
    first, last = marks[0], marks[-1]
    if first != last:  # 1.234,5
        return last
    if len(marks) > 1:  # 1,234,567
        return _OTHER_MARK[first]
    may_group_thousands = not number["exponent"] and _GROUPED[first].fullmatch(number["digits"])
    return None if may_group_thousands else first


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """Return the decimal mark that these cells show, or None if they show none or both."""
    numbers = (_match_number(cell) for cell in cells if isinstance(cell, str))
    marks = {_certain_mark(number) for number in numbers if number} - {None}
    return marks.pop() if len(marks) == 1 else None


def _only_mark(cells: Iterable[Any]) -> str | None:
    used = {mark for cell in cells for mark in ".," if mark in str(cell)}
    return used.pop() if len(used) == 1 else None


def _parse(text: str, mark: str | None) -> float:
    """`mark` is the decimal mark to assume if the text itself does not show one."""
    number = _match_number(text)
    if not number:
        raise ValueError("that is not a number such as 2.75, 1.3B or 6e9")
    mark = _certain_mark(number) or mark
    if mark is None:
        if "," in number["digits"]:
            raise ValueError(_AMBIGUOUS)
        mark = "."
    thousands_mark = _OTHER_MARK[mark]
    whole, _, fraction = number["digits"].partition(mark)
    is_badly_grouped = thousands_mark in whole and not _GROUPED[thousands_mark].fullmatch(whole)
    if is_badly_grouped or re.search("[.,]", fraction):
        raise ValueError("its points and commas make no number")
    decimal = Decimal(f"{whole.replace(thousands_mark, '')}.{fraction}{number['exponent'] or ''}")
    value = float(decimal.scaleb(_POWERS[number["unit"]]))
    if not math.isfinite(value):
        raise ValueError("that is too large")
    return value
