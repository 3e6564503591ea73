"""The one reader for the files that users bring: JSON Lines, JSON and Parquet, plain or gzipped."""

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

from ..schemas.errors import InputError
from ..schemas.rows import Row

MAX_LINE = 256 << 20  # characters in one line; a few APPS problems have tens of millions
MAX_DOCUMENT = 512 << 20  # characters in a JSON file, which cannot be streamed


def read_rows(path: str, encoding: str = "utf-8") -> Iterator[Row]:
    """Yield the records of a file in order. A file with none is an error."""
    row = None
    try:
        for row in _parquet_rows(path) if path.lower().endswith(".parquet") else _json_rows(path, encoding):
            yield row
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding with --encoding, such as gbk or utf-16."
        ) from None
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"Cannot read {path}: {cause}") from None
    if row is None:
        raise InputError(f"{path} holds no records")


def _parquet_rows(path: str) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(os.path.expanduser(path)) as file:
        values = (value for batch in file.iter_batches(64) for value in batch.to_pylist())
        for number, value in enumerate(values, 1):
            yield Row(f"{path}, row {number}", value)


def _json_rows(path: str, encoding: str) -> Iterator[Row]:
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    with opener(
        os.path.expanduser(path), "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding
    ) as file:
        first = True
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
            if line.isspace():
                continue
            if first and (line.lstrip().startswith("[") or line.strip() == "{"):
                yield from _document_rows(path, "\n" * (number - 1) + line, file)
                return
            first = False
            if len(line) > MAX_LINE:
                raise InputError(f"{path}, line {number} is longer than the limit of {MAX_LINE >> 20} MB")
            # Joining files that each have a byte-order mark leaves marks inside.
            yield Row(f"{path}, line {number}", _parse(line.lstrip("\ufeff").rstrip("\n"), path, number))


def _document_rows(path: str, start: str, file: TextIO) -> Iterator[Row]:
    text = start + file.read(MAX_DOCUMENT + 1 - len(start))
    if len(text) > MAX_DOCUMENT:
        raise InputError(f"{path} is larger than the {MAX_DOCUMENT >> 20} MB limit for JSON; use JSON Lines")
    document = _parse(text, path, 1)
    for number, value in enumerate(document if isinstance(document, list) else [document], 1):
        yield Row(f"{path}, record {number}", value)


def _parse(text: str, path: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1} is not valid JSON ({error.msg}: column "
            f"{error.colno}). "
            f"Give one JSON object a line, a JSON list, or a .parquet file."
        ) from None
