"""A corpus as a stream of documents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

from ..schemas import conversations, examples
from ..schemas.errors import InputError
from ..schemas.rows import Row, field_name, field_names
from .listing import list_files
from .reader import RECORD_ENDINGS, read_lines, read_rows
from .streams import split_name

ENDINGS = (*RECORD_ENDINGS, ".txt", ".md")  # of the files that count in a folder
MAX_CHARACTERS = 32 << 20  # of one document
_BATCH_CHARACTERS = 1 << 19
_DOCUMENT_OVERHEAD = 64  # characters counted for each document, so that tiny ones fill a batch too
_TEXT_FIELDS = ("text", "content", "document", "body", "code", "文本", "内容", "正文")


class Document(NamedTuple):
    file: int  # an index into the corpus's files
    position: int  # in that file
    text: str  # an `Example`, if the row is one
    row: Row

    @property
    def name(self) -> str:
        """Its id, or else its file and line."""
        return str(self.row.get("id", "_id", "doc_id", "编号", default="")) or self.row.place


@dataclass(frozen=True)
class Corpus:
    files: list[str]
    field: str | None
    split: str  # what a document is in a plain text file
    encoding: str

    @classmethod
    def find(cls, source: object, field: str | None, split: str, encoding: str) -> Corpus:
        """`source` is a file, a folder, a pattern or a URI."""
        return cls(list_files(str(source), ENDINGS), field, split, encoding)

    def __iter__(self) -> Iterator[Document]:
        return chain.from_iterable(map(self.documents, range(len(self.files))))

    def documents(self, file: int) -> Iterator[Document]:
        path = self.files[file]
        has_records = split_name(path)[1] in RECORD_ENDINGS
        contents = self._read_records(path) if has_records else self._read_plain(path)
        for position, (text, row) in enumerate(contents):
            if len(text) > MAX_CHARACTERS:
                raise InputError(
                    f"{path}: document {position + 1} has more than the limit of {MAX_CHARACTERS:,} "
                    f"characters. For plain text, pass --split lines or --split paragraphs."
                )
            yield Document(file, position, text, row)

    def _read_records(self, path: str) -> Iterator[tuple[str, Row]]:
        text_fields: tuple[str, ...]
        header_fields: tuple[str, ...]
        if self.field is None:
            text_fields = _TEXT_FIELDS
            header_fields = (*text_fields, *conversations.FIELDS)
        else:
            text_fields = header_fields = (field_name(self.field),)
        rows = read_rows(path, self.encoding, header_fields, may_be_empty=True)
        return (_text_of(row, text_fields) for row in rows)

    def _read_plain(self, path: str) -> Iterator[tuple[str, Row]]:
        unit = self.split.removesuffix("s")
        for number, text in enumerate(self._split_plain(path), 1):
            place = path if unit == "file" else f"{path}, {unit} {number}"
            yield text, Row(place, {"text": text})

    def _split_plain(self, path: str) -> Iterator[str]:
        lines = read_lines(path, self.encoding)
        if self.split == "lines":
            return (line.removesuffix("\n") for line in lines if not line.isspace())
        if self.split == "paragraphs":
            blocks = groupby(lines, str.isspace)
            return (_join_lines(block).removesuffix("\n") for is_blank, block in blocks if not is_blank)
        return iter([_join_lines(lines)])


def _join_lines(lines: Iterator[str]) -> str:
    """Stop reading as soon as the text is too long, even without its last newline."""
    taken = []
    length = 0
    for line in lines:
        taken.append(line)
        length += len(line)
        if length > MAX_CHARACTERS + 1:
            break
    return "".join(taken)


def _text_of(row: Row, text_fields: tuple[str, ...]) -> tuple[str, Row]:
    """Return the row's text or example, and the row. One that is a bare string becomes a record."""
    if isinstance(row.value, str):
        record = Row(row.place, {text_fields[0]: row.value})
        record.line = row.line
        row = record
    # If the first of these fields is empty, take the first that is not.
    text = row.text(*text_fields) or row.text(*filter(row.get, text_fields))
    if text_fields is _TEXT_FIELDS and isinstance(row.value, dict) and _may_be_example(tuple(row.value)):
        try:
            example = examples.read_example(row, text)
        except InputError:
            if not text:  # beside a text, a field with an example's name may mean something else
                raise
        else:
            if example is not None:
                return example, row
    if text or row.get(*text_fields) is not None:
        return text, row
    raise row.lacks(f"a text in `{text_fields[0]}` (or in the field that --field names)")


@lru_cache(maxsize=256)
def _may_be_example(names: tuple[str, ...]) -> bool:
    return not examples.FIELDS.isdisjoint(field_names(names))


def in_batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Group texts into batches of about the same number of characters."""
    batch = []
    size = 0
    for text in texts:
        batch.append(text)
        size += len(text) + _DOCUMENT_OVERHEAD
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
