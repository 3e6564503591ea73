"""Writes some of a corpus's documents again, in the format that they came in."""

import csv
import io
import lzma
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress, filterfalse, islice
from typing import Any

from ..schemas.encodings import encoding_of
from ..schemas.errors import InputError, RunError
from ..schemas.rows import Row
from . import items
from .corpus import ENDINGS, Corpus
from .files import replacing
from .outputs import check_outputs
from .reader import RECORD_ENDINGS, read_lines
from .streams import codec_of, locate, open_bytes, split_name

_JSON_LINES = (".jsonl", ".ndjson")


class Kept:
    """One file gives one file. Several give a folder of the same names, or one JSON Lines file."""

    def __init__(self, corpus: Corpus, target: str) -> None:
        self._corpus, self._target = (
            corpus,
            target if "://" in target else os.path.abspath(os.path.expanduser(target)),
        )
        ending, own = split_name(target)[1], split_name(corpus.files[0])[1]
        self._is_merged = ending in _JSON_LINES
        self._paths = [self._target]
        if self._is_merged or (len(corpus.files) == 1 and ending == own and not os.path.isdir(self._target)):
            items.check_target(None if "://" in target else target, *corpus.files, option="--kept")
        elif ending in ENDINGS or os.path.isfile(self._target):
            wanted = f"a {own} file" if len(corpus.files) == 1 else "a folder"
            other = "" if wanted == "a .jsonl file" else ", or else a .jsonl file"
            raise InputError(f"--kept {target} must be {wanted}, as the corpus is{other}")
        elif os.path.isdir(self._target) and os.listdir(self._target):
            raise InputError(f"--kept {target} already holds files, which would mix with the kept ones")
        else:
            names = [
                path.partition("?")[0] if "://" in path else os.path.abspath(path) for path in corpus.files
            ]
            root = len(os.path.dirname(os.path.commonprefix(names)))  # noqa: RUF071
            folder, mark, query = self._target.partition("?")
            self._paths = [f"{folder.rstrip('/')}/{name[root:].lstrip('/')}{mark}{query}" for name in names]
        if set(self._paths) & set(corpus.files):
            raise InputError(f"--kept {target} would overwrite the corpus. Give another place.")

    def check_files(self, settings: Mapping[str, Any]) -> None:
        """Check each file that will be written, since `--kept` may name only their folder."""
        for path in self._paths:
            check_outputs({**settings, "kept": path})

    def write(self, flags: Sequence[Sequence[bool]]) -> None:
        """Take, for each file, whether each of its documents stays."""
        try:
            if self._is_merged:
                with _text(self._target, "utf-8") as file:
                    for at, own in enumerate(flags):
                        file.writelines(self._lines(at, own))
            else:
                for at, own in enumerate(flags):
                    self._write_file(at, own)
        except OSError as error:
            raise RunError(
                f"Cannot write {self._target}: {error}. Mend that, and the same command resumes."
            ) from None

    def _rows(self, file: int, flags: Sequence[bool]) -> Iterator[Row]:
        return (document.row for document in compress(self._corpus.documents(file), flags))

    def _has_lines(self, file: int) -> bool:
        return any(document.row.line for document in islice(self._corpus.documents(file), 1))

    def _lines(self, file: int, flags: Sequence[bool]) -> Iterator[str]:
        """JSON Lines are copied as they stand, without being parsed again."""
        if not self._has_lines(file):
            return (items.as_json(row.value) + "\n" for row in self._rows(file, flags))
        lines = filterfalse(str.isspace, read_lines(self._corpus.files[file], self._corpus.encoding))
        return (line.lstrip("\ufeff").removesuffix("\n") + "\n" for line in compress(lines, flags))

    def _write_file(self, at: int, flags: Sequence[bool]) -> None:
        source, path, corpus = self._corpus.files[at], self._paths[at], self._corpus
        ending, rows = split_name(source)[1], self._rows(at, flags)
        encoding = encoding_of(source, corpus.encoding)
        if ending == ".parquet":
            _parquet(source, path, flags)
        elif ending == ".xlsx":
            _workbook(path, rows)
        elif ending in (".csv", ".tsv"):
            _table(source, path, rows, encoding)
        elif ending in RECORD_ENDINGS:
            with _text(path, encoding) as file:
                if ending in _JSON_LINES or not flags or self._has_lines(at):
                    file.writelines(self._lines(at, flags))
                else:
                    file.write("[\n" + ",\n".join(items.as_json(row.value) for row in rows) + "\n]\n")
        elif corpus.split != "files":
            with _text(path, encoding) as file:
                file.writelines(
                    row.value["text"] + ("\n" if corpus.split == "lines" else "\n\n") for row in rows
                )
        elif any(flags):
            with open_bytes(source) as original, _bytes(path) as stream:
                shutil.copyfileobj(original, stream)


@contextmanager
def _bytes(path: str) -> Iterator[Any]:
    import pyarrow as pa

    system, inner = locate(path) if "://" in path else (None, path)
    with replacing(inner, system) as stream, ExitStack() as stack:
        if codec := codec_of(path):
            packed = lzma.open(stream, "wb") if codec == "xz" else pa.CompressedOutputStream(stream, codec)  # noqa: SIM115
            stream = stack.enter_context(packed)
        yield stream


@contextmanager
def _text(path: str, encoding: str) -> Iterator[Any]:
    with _bytes(path) as stream:
        yield (file := io.TextIOWrapper(stream, encoding, "backslashreplace", newline=""))
        file.detach()


def _parquet(source: str, path: str, flags: Sequence[bool]) -> None:
    import pyarrow.parquet as pq

    with (
        open_bytes(source) as original,
        pq.ParquetFile(original) as file,
        _bytes(path) as stream,
        pq.ParquetWriter(stream, file.schema_arrow) as writer,
    ):
        start = 0
        for batch in file.iter_batches(4096):
            if any(own := list(flags[start : (start := start + len(batch))])):
                writer.write_batch(batch.filter(own + [False] * (len(batch) - len(own))))


def _table(source: str, path: str, rows: Iterator[Row], encoding: str) -> None:
    with open_bytes(source) as original:  # without its mark, Excel would misread the file
        encoding = "utf-8-sig" if original.read(3) == "\ufeff".encode() else encoding
    with _text(path, encoding) as file:
        for at, row in enumerate(rows):
            csv.writer(file, delimiter=row.separator).writerows([row.value, row.value.values()][bool(at) :])


def _workbook(path: str, rows: Iterator[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def as_text(sheet: Any, value: str) -> Any:
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # or `=...` would become a formula
        return cell

    book, sheets = Workbook(write_only=True), {}
    for row in rows:
        if is_new := row.sheet not in sheets:
            sheets[row.sheet] = book.create_sheet(row.sheet or None)
        for values in [row.value, row.value.values()][not is_new :]:
            sheets[row.sheet].append([as_text(sheets[row.sheet], value) for value in values])
    book.save(content := io.BytesIO())
    with _bytes(path) as stream:
        stream.write(content.getvalue())
