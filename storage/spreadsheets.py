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
_HEADER_SEARCH_ROWS = 30

Cells = tuple[int, Sequence[str]]  # with the number of their line or row


def csv_rows(path: str, encoding: str, keys: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    with open_text(path, encoding) as file:
        lines = (line for _, line in numbered_lines(path, file))
        first_lines = list(islice(lines, _HEADER_SEARCH_ROWS))
        if first_lines and re.fullmatch(r'"?sep=."?\s*', first_lines[0]):  # Excel's hint
            first_lines[0] = "\n"
        candidates = "\t" + _SEPARATORS if ".tsv" in path.lower() else _SEPARATORS  # the first wins a tie
        separator = max(candidates, key=lambda candidate: _separator_score(first_lines, candidate, keys))
        first_rows = csv.reader(first_lines, delimiter=separator)
        header = next((cells for cells in first_rows if _is_header(cells, keys)), [])
        is_spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])  # as in "a, b, c"
        records = _csv_cells(path, chain(first_lines, lines), separator, is_spaced)
        for row in _name_cells(f"{path}, line", records, keys, filler=None):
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
        sheets_with_header = [sheet for sheet in sheets if _has_header(sheet, keys)]
        for sheet in sheets_with_header or sheets[:1]:
            for row in _name_cells(f"{path}, sheet {sheet.title}, row", _sheet_cells(sheet), keys, filler=""):
                row.sheet = sheet.title if len(sheets_with_header) > 1 else ""
                yield row


def has_tabbed_header(lines: Iterable[str], keys: Collection[str]) -> bool:
    rows = (
        [cell.strip('"') for cell in line.rstrip().split("\t")] for line in islice(lines, _HEADER_SEARCH_ROWS)
    )
    return any(len(cells) > 1 and _is_header(cells, keys) for cells in rows)


def _is_header(cells: Sequence[str], keys: Collection[str]) -> bool:
    return any(field_name(cell) in keys for cell in cells)


def _has_header(sheet: Any, keys: Collection[str]) -> bool:
    return any(_is_header(cells, keys) for _, cells in islice(_sheet_cells(sheet), _HEADER_SEARCH_ROWS))


def _separator_score(lines: list[str], separator: str, keys: Collection[str]) -> tuple[int, int]:
    """The right separator gives the widest header, or else the most rows of one width."""
    rows = list(csv.reader(lines, delimiter=separator))
    header_widths = [len(cells) for cells in rows if _is_header(cells, keys)]
    if header_widths:
        return max(header_widths), 0
    rows_by_width = Counter(len(cells) for cells in rows if len(cells) > 1)
    return 0, max(rows_by_width.values(), default=0)


def _csv_cells(path: str, lines: Iterable[str], separator: str, is_spaced: bool) -> Iterator[Cells]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_spaced, strict=True)
    number = 1  # of the line on which the record starts
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number} has a stray quote ({error}). Put a cell that starts with one in quotes, "
            f"and double the quotes inside it."
        ) from None


def _sheet_cells(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some programs record a wrong size
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_cell_text(cell.value, cell.number_format or "") for cell in cells]


def _cell_text(value: Any, number_format: str) -> str:
    """Return a cell as it was typed: a spreadsheet stores `50%` as 0.5, and a date as its midnight."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return f"{100 * value:.15g}%" if number_format.endswith("%") else f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    # Excel stores the CR of a pasted line break as this, and openpyxl leaves it so.
    return "" if value is None else re.sub(r"(?:_x000D_|\r)\n?", "\n", str(value))


def _name_cells(
    place: str, records: Iterator[Cells], keys: Collection[str], filler: str | None
) -> Iterator[Row]:
    """Yield each record under the header's names, or as a tuple if there is no header.

    `filler` pads a short record: a workbook leaves out empty cells, but in a CSV file they are missing.
    """
    records = ((number, cells) for number, cells in records if any(map(str.strip, cells)))
    first_records = list(islice(records, _HEADER_SEARCH_ROWS))
    header_index = _find_header([cells for _, cells in first_records], keys)
    if header_index is None:
        for number, cells in chain(first_records, records):
            yield Row(f"{place} {number}", tuple(cells))
        return
    header_number, header = first_records[header_index]
    names = [name.strip() or f"column {column}" for column, name in enumerate(header, 1)]
    name_counts = Counter(map(field_name, names))
    for name in names:
        if name_counts[field_name(name)] > 1:
            raise InputError(f"{place} {header_number}: two columns are named {name!r}")
    padding = [filler] * len(names)
    for number, cells in chain(first_records[header_index + 1 :], records):
        if any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{place} {number} has {len(cells)} cells, and the header has {len(names)}. "
                f"Put a cell that holds the separator in quotes."
            )
        # Joined files repeat the header, perhaps after a byte-order mark.
        if [cells[0].strip('\ufeff"'), *cells[1:]] != header:
            yield Row(f"{place} {number}", dict(zip(names, chain(cells, padding), strict=False)))


def _find_header(rows: list[Sequence[str]], keys: Collection[str]) -> int | None:
    candidates = [index for index, cells in enumerate(rows) if _is_header(cells, keys)]
    # A title above the table may be a column's name too, but it is alone in its row.
    for index in candidates:
        if sum(1 for cell in rows[index] if cell) > 1:
            return index
    return candidates[0] if candidates else None
