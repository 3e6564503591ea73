"""Rows of CSV and xlsx files: finds the separator and the header row. Every cell stays text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import chain, islice
from typing import Any
from zipfile import ZipFile

from ..schemas.errors import InputError
from ..schemas.rows import Row, field_name
from .streams import MAX_LINE, numbered_lines, open_bytes, open_text

MAX_WORKBOOK = 1 << 30  # bytes once unpacked, since its texts are all held in memory
_SEPARATORS = ",\t;|"
_TOP = 30  # rows among which the header is looked for

Cells = tuple[int, Sequence[str]]  # with the number of their line or row


def csv_rows(path: str, encoding: str, keys: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    with open_text(path, encoding) as file:
        lines = (line for _, line in numbered_lines(path, file))
        top = list(islice(lines, _TOP))
        if top and re.fullmatch(r'"?sep=."?\s*', top[0]):  # Excel's hint
            top[0] = "\n"
        separators = "\t" + _SEPARATORS if ".tsv" in path.lower() else _SEPARATORS
        separator = max(separators, key=lambda each: _merit(list(csv.reader(top, delimiter=each)), keys))
        header = next(
            (cells for cells in csv.reader(top, delimiter=separator) if _is_header(cells, keys)), []
        )
        is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
        for row in _rows(
            f"{path}, line", _records(path, chain(top, lines), separator, is_spaced), keys, None
        ):
            row.separator = separator
            yield row


def xlsx_rows(path: str, keys: Collection[str]) -> Iterator[Row]:
    """Read every visible sheet that has a header, or else the first."""
    from openpyxl import load_workbook

    with open_bytes(path) as stream, ZipFile(stream) as parts:
        if sum(part.file_size for part in parts.infolist()) > MAX_WORKBOOK:
            raise InputError(f"{path} unpacks to over the {MAX_WORKBOOK >> 30} GB limit; save it as .csv")
    with open_bytes(path) as stream, closing(load_workbook(stream, read_only=True, data_only=True)) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        headed = [s for s in sheets if any(_is_header(cells, keys) for _, cells in islice(_cells(s), _TOP))]
        for sheet in headed or sheets[:1]:
            for row in _rows(f"{path}, sheet {sheet.title}, row", _cells(sheet), keys, ""):
                row.sheet = sheet.title if len(headed) > 1 else ""
                yield row


def has_tabbed_header(lines: Iterable[str], keys: Collection[str]) -> bool:
    rows = ([cell.strip('"') for cell in line.rstrip().split("\t")] for line in islice(lines, _TOP))
    return any(len(cells) > 1 and _is_header(cells, keys) for cells in rows)


def _is_header(cells: Sequence[str], keys: Collection[str]) -> bool:
    return any(field_name(cell) in keys for cell in cells)


def _merit(rows: list[list[str]], keys: Collection[str]) -> tuple[int, int]:
    """The right separator shows a wide header, or else gives many rows of one width."""
    widths = [len(cells) for cells in rows]
    header = max((len(cells) for cells in rows if _is_header(cells, keys)), default=0)
    return header, 0 if header else max((widths.count(width) for width in widths if width > 1), default=0)


def _records(path: str, lines: Iterable[str], separator: str, is_spaced: bool) -> Iterator[Cells]:
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=is_spaced, strict=True), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number} has a stray quote ({error}). Put a cell that starts with one in quotes, "
            f"and double the quotes inside it."
        ) from None


def _cells(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some programs record a wrong size
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_shown(cell.value, cell.number_format or "") for cell in cells]


def _shown(value: Any, number_format: str) -> str:
    """A spreadsheet turns a typed `50%` into 0.5, and a typed date into a moment."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return f"{100 * value:.15g}%" if number_format.endswith("%") else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    # Excel stores the CR of a pasted line break as this, and openpyxl leaves it so.
    return "" if value is None else re.sub(r"(?:_x000D_|\r)\n?", "\n", str(value))


def _rows(place: str, records: Iterator[Cells], keys: Collection[str], absent: str | None) -> Iterator[Row]:
    """`absent` fills a short row: a workbook leaves out empty cells, but in a CSV file they are missing."""
    records = ((number, cells) for number, cells in records if any(map(str.strip, cells)))
    top = list(islice(records, _TOP))
    headers = [at for at, (_, cells) in enumerate(top) if _is_header(cells, keys)]
    if not headers:
        for number, cells in chain(top, records):
            yield Row(f"{place} {number}", tuple(cells))
        return
    # A title may be a column's name too, but it stands alone.
    at = next((at for at in headers if sum(map(bool, top[at][1])) > 1), headers[0])
    header = top[at][1]
    names = [name.strip() or f"column {column}" for column, name in enumerate(header, 1)]
    uses = Counter(map(field_name, names))
    if twice := [name for name in names if uses[field_name(name)] > 1]:
        raise InputError(f"{place} {top[at][0]}: two columns are named {twice[0]!r}")
    for number, cells in chain(top[at + 1 :], records):
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{place} {number} has {len(cells)} cells, and the header has {len(names)}. "
                f"Put a cell that holds the separator in quotes."
            )
        # Joined files repeat the header, perhaps after a byte-order mark.
        if [cells[0].strip('\ufeff"'), *cells[1:]] != header:
            yield Row(
                f"{place} {number}", dict(zip(names, chain(cells, [absent] * len(names)), strict=False))
            )
