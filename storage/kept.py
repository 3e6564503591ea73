"""Writes some of a corpus's documents again, in the format that they came in."""

import csv
import io
import lzma
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, filterfalse, islice
from typing import Any

from ..schemas.encodings import encoding_of
from ..schemas.errors import InputError, RunError
from ..schemas.rows import Row
from . import items
from .corpus import ENDINGS, Corpus
from .files import atomic_write
from .reader import RECORD_ENDINGS, read_lines
from .streams import codec_of, locate, open_bytes, split_name

_JSON_LINES = (".jsonl", ".ndjson")
_BYTE_ORDER_MARK = "\ufeff"
_PARQUET_BATCH_ROWS = 4096


class KeptWriter:
    """One file gives one file. Several give a folder with the same names, or one JSON Lines file."""

    def __init__(self, corpus: Corpus, target: str) -> None:
        """Refuse a target that cannot work. `paths` lists the files that will be written."""
        self._corpus = corpus
        is_uri = "://" in target
        self._target = target if is_uri else os.path.abspath(os.path.expanduser(target))
        ending = split_name(target)[1]
        corpus_ending = split_name(corpus.files[0])[1]
        self._is_merged = ending in _JSON_LINES
        is_same_format = (
            len(corpus.files) == 1 and ending == corpus_ending and not os.path.isdir(self._target)
        )
        if self._is_merged or is_same_format:
            items.check_target(None if is_uri else target, *corpus.files, option="--kept")
            self.paths = [self._target]
        elif ending in ENDINGS or os.path.isfile(self._target):
            expected = f"a {corpus_ending} file" if len(corpus.files) == 1 else "a folder"
            alternative = "" if expected == "a .jsonl file" else ", or else a .jsonl file"
            raise InputError(f"--kept {target} must be {expected}, as the corpus is{alternative}")
        elif os.path.isdir(self._target) and os.listdir(self._target):
            raise InputError(f"--kept {target} already holds files, which would mix with the kept ones")
        else:
            self.paths = _paths_in_folder(corpus.files, self._target)
        if set(self.paths) & set(corpus.files):
            raise InputError(f"--kept {target} would overwrite the corpus. Give another place.")

    def write(self, kept_by_file: Sequence[Sequence[bool]]) -> None:
        """`kept_by_file` says, for each file, whether each of its documents stays."""
        try:
            if self._is_merged:
                with _text_output(self._target, "utf-8") as output:
                    for file, is_kept in enumerate(kept_by_file):
                        output.writelines(self._json_lines(file, is_kept))
            else:
                for file, is_kept in enumerate(kept_by_file):
                    self._write_file(file, is_kept)
        except OSError as error:
            raise RunError(
                f"Cannot write {self._target}: {error}. Mend that, and the same command resumes."
            ) from None

    def _write_file(self, file: int, is_kept: Sequence[bool]) -> None:
        corpus = self._corpus
        source = corpus.files[file]
        path = self.paths[file]
        ending = split_name(source)[1]
        encoding = encoding_of(source, corpus.encoding)
        rows = self._rows(file, is_kept)
        if ending == ".parquet":
            _write_parquet(source, path, is_kept)
        elif ending == ".xlsx":
            _write_workbook(path, rows)
        elif ending in (".csv", ".tsv"):
            _write_csv(source, path, rows, encoding)
        elif ending in RECORD_ENDINGS:
            with _text_output(path, encoding) as output:
                if ending in _JSON_LINES or self._is_json_lines(file):
                    output.writelines(self._json_lines(file, is_kept))
                else:
                    output.write("[\n" + ",\n".join(items.as_json(row.value) for row in rows) + "\n]\n")
        elif corpus.split != "files":
            separator = "\n" if corpus.split == "lines" else "\n\n"
            with _text_output(path, encoding) as output:
                output.writelines(row.value["text"] + separator for row in rows)
        elif any(is_kept):  # the file is one document
            with open_bytes(source) as original, _binary_output(path) as output:
                shutil.copyfileobj(original, output)

    def _rows(self, file: int, is_kept: Sequence[bool]) -> Iterator[Row]:
        return (document.row for document in compress(self._corpus.documents(file), is_kept))

    def _is_json_lines(self, file: int) -> bool:
        return any(document.row.line for document in islice(self._corpus.documents(file), 1))

    def _json_lines(self, file: int, is_kept: Sequence[bool]) -> Iterator[str]:
        """The lines of a JSON Lines file are copied as they stand, without being parsed again."""
        if not self._is_json_lines(file):
            return (items.as_json(row.value) + "\n" for row in self._rows(file, is_kept))
        lines = filterfalse(str.isspace, read_lines(self._corpus.files[file], self._corpus.encoding))
        return (line.lstrip(_BYTE_ORDER_MARK).removesuffix("\n") + "\n" for line in compress(lines, is_kept))


def _paths_in_folder(files: list[str], target: str) -> list[str]:
    """Put each file under `target`, at its path from the files' common folder. A URI's query stays last."""
    paths = [file.partition("?")[0] if "://" in file else os.path.abspath(file) for file in files]
    common_folder = os.path.dirname(os.path.commonprefix(paths))  # noqa: RUF071
    relative_paths = [path.removeprefix(common_folder).lstrip("/") for path in paths]
    folder, question_mark, query = target.partition("?")
    return [f"{folder.rstrip('/')}/{path}{question_mark}{query}" for path in relative_paths]


@contextmanager
def _binary_output(path: str) -> Iterator[Any]:
    """Open a file for writing, compressed as its ending says."""
    import pyarrow as pa

    filesystem, inner_path = locate(path) if "://" in path else (None, path)
    codec = codec_of(path)
    with atomic_write(inner_path, filesystem) as stream:
        if not codec:
            yield stream
        elif codec == "xz":
            with lzma.open(stream, "wb") as compressed:
                yield compressed
        else:
            with pa.CompressedOutputStream(stream, codec) as compressed:
                yield compressed


@contextmanager
def _text_output(path: str, encoding: str) -> Iterator[Any]:
    with _binary_output(path) as stream:
        output = io.TextIOWrapper(stream, encoding, "backslashreplace", newline="")
        yield output
        output.detach()


def _write_parquet(source: str, path: str, is_kept: Sequence[bool]) -> None:
    import pyarrow.parquet as pq

    with (
        open_bytes(source) as original,
        pq.ParquetFile(original) as file,
        _binary_output(path) as stream,
        pq.ParquetWriter(stream, file.schema_arrow) as writer,
    ):
        start = 0
        for batch in file.iter_batches(_PARQUET_BATCH_ROWS):
            mask = list(is_kept[start : start + len(batch)])
            start += len(batch)
            if any(mask):
                mask += [False] * (len(batch) - len(mask))  # the rows past --limit
                writer.write_batch(batch.filter(mask))


def _write_csv(source: str, path: str, rows: Iterator[Row], encoding: str) -> None:
    with open_bytes(source) as original:
        if original.read(3) == _BYTE_ORDER_MARK.encode():
            encoding = "utf-8-sig"  # without the mark, Excel would misread the file
    with _text_output(path, encoding) as output:
        for number, row in enumerate(rows):
            writer = csv.writer(output, delimiter=row.separator)
            if number == 0:
                writer.writerow(row.value.keys())
            writer.writerow(row.value.values())


def _write_workbook(path: str, rows: Iterator[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def append_as_text(sheet: Any, values: Iterable[str]) -> None:
        cells = [WriteOnlyCell(sheet, value) for value in values]
        for cell in cells:
            cell.data_type = "s"  # or `=...` would become a formula
        sheet.append(cells)

    book = Workbook(write_only=True)
    sheets = {}
    for row in rows:
        if row.sheet not in sheets:
            sheets[row.sheet] = book.create_sheet(row.sheet or None)
            append_as_text(sheets[row.sheet], row.value.keys())
        append_as_text(sheets[row.sheet], row.value.values())
    buffer = io.BytesIO()
    book.save(buffer)
    with _binary_output(path) as stream:
        stream.write(buffer.getvalue())
