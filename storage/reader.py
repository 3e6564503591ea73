"""The one reader for the files that users bring. The ending of a file's name tells its format."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from typing import Any, TextIO

from ..schemas.errors import InputError
from ..schemas.rows import Row, as_list
from .spreadsheets import csv_rows, has_tabbed_header, xlsx_rows
from .streams import explaining, numbered_lines, open_bytes, open_text, split_name

MAX_DOCUMENT = 512 << 20  # characters in a JSON file, which cannot be streamed
MOST_ROWS = 2_000_000  # of an input that is held in memory
_PARQUET_BATCH_ROWS = 64  # few, since a row may be a whole document
RECORD_ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx")


def read_rows(
    path: str,
    encoding: str = "utf-8",
    keys: Collection[str] = ("task_id", "prompt"),
    may_be_empty: bool = False,
) -> Iterator[Row]:
    """Yield the records of a file in order. A table's header is the row that names one of the `keys`."""
    ending = split_name(path)[1]
    if ending in (".xls", ".ods", ".numbers"):
        raise InputError(f"Cannot read {path}: save it as .xlsx or .csv")
    if ending in (".csv", ".tsv") or _is_tab_separated_text(path, encoding, keys):
        rows = csv_rows(path, encoding, keys)
    elif ending == ".xlsx":
        rows = xlsx_rows(path, keys)
    elif ending == ".parquet":
        rows = _parquet_rows(path)
    else:
        rows = _json_rows(path, encoding)
    row = None
    with explaining(path, encoding):
        for row in rows:
            yield row
    if row is None and not may_be_empty:
        raise InputError(f"{path} holds no records")


def holds_records(path: str, encoding: str, keys: Collection[str]) -> bool:
    """Whether a file that could also be plain text is for `read_rows`."""
    return split_name(path)[1] in RECORD_ENDINGS or _is_tab_separated_text(path, encoding, keys)


def read_all(rows: Iterable[Row]) -> list[Row]:
    """Read all the rows into memory, and refuse too many."""
    loaded = list(islice(rows, MOST_ROWS + 1))
    if len(loaded) > MOST_ROWS:
        raise loaded[-1].error(f"that is past the limit of {MOST_ROWS:,} rows. Split the file.")
    return loaded


def rows_from(source: Any, encoding: str, keys: Collection[str], noun: str = "Row") -> Iterator[Row]:
    """Return the rows of a file's name, of a table or of a list. Errors call a list's rows `noun`."""
    if isinstance(source, (str, PathLike)):
        return read_rows(str(source), encoding, keys)
    if hasattr(source, "__arrow_c_stream__"):  # a table of Arrow, pandas or Polars
        import pyarrow as pa

        with explaining("the table"):
            source = pa.table(source).to_pylist()
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"Give a file's name, a list of rows or a table, not {source!r:.60}")
    return (Row(f"{noun} {number}", value) for number, value in enumerate(source, 1))


def read_lines(path: str, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the lines of a text file, with every kind of line ending as a plain newline."""
    with explaining(path, encoding), open_text(path, encoding) as file:
        yield from (line for _, line in numbered_lines(path, file))


def _is_tab_separated_text(path: str, encoding: str, keys: Collection[str]) -> bool:
    """A spreadsheet saves a table with tabs as .txt."""
    return split_name(path)[1] == ".txt" and has_tabbed_header(read_lines(path, encoding), keys)


def _parquet_rows(path: str) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with open_bytes(path) as stream, pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as file:
        batches = file.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False)
        values = (value for batch in batches for value in batch.to_pylist())
        for number, value in enumerate(values, 1):
            yield Row(f"{path}, row {number}", value)


def _json_rows(path: str, encoding: str) -> Iterator[Row]:
    with open_text(path, encoding) as file:
        is_first = True
        for number, line in numbered_lines(path, file):
            if line.isspace():
                continue
            if is_first and _starts_json_document(line):
                yield from _document_rows(path, "\n" * (number - 1) + line, file)
                return
            is_first = False
            # Joining files that each have a byte-order mark leaves marks inside.
            line = line.lstrip("\ufeff").rstrip("\n")
            row = Row(f"{path}, line {number}", _parse(line, path, number))
            row.line = line
            yield row


def _starts_json_document(line: str) -> bool:
    """Whether a file with this first line is one JSON value, and not JSON Lines."""
    return line.lstrip().startswith("[") or line.rstrip().endswith(("{", "[", '",'))


def _document_rows(path: str, start: str, file: TextIO) -> Iterator[Row]:
    text = start + file.read(MAX_DOCUMENT + 1 - len(start))
    if len(text) > MAX_DOCUMENT:
        raise InputError(f"{path} is larger than the {MAX_DOCUMENT >> 20} MB limit for JSON; use JSON Lines")
    document = _parse(text, path, 1)
    for number, value in enumerate(as_list(document), 1):
        yield Row(f"{path}, record {number}", value)


def _parse(text: str, path: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1} is not valid JSON ({error.msg}: column "
            f"{error.colno}). "
            f"Give one JSON object a line, a JSON list, or a file named .csv, .xlsx or .parquet."
        ) from None
