"""A corpus as a stream of documents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, NamedTuple

from ..schemas import conversations, examples
from ..schemas.errors import InputError
from ..schemas.rows import Row, field_name, field_names
from .listing import list_files
from .reader import RECORD_ENDINGS, read_lines, read_rows
from .streams import split_name

ENDINGS = (*RECORD_ENDINGS, ".txt", ".md")  # of the files that count in a folder
MAX_CHARACTERS = 32 << 20  # of one document
_BATCH_CHARACTERS = 1 << 19
_TEXT_FIELDS = ("text", "content", "document", "body", "code", "文本", "内容", "正文")


class Document(NamedTuple):
    file: int
    position: int  # in that file
    text: str  # an `Example`, if the row is one
    row: Row

    @property
    def name(self) -> str:
        """Its own id, or else its place."""
        return str(self.row.get("id", "_id", "doc_id", "编号", default="")) or self.row.place


@dataclass(frozen=True)
class Corpus:
    files: list[str]
    field: str | None
    split: str  # what a document is in a plain text file
    encoding: str

    @classmethod
    def find(cls, source: object, settings: Any) -> Corpus:
        files = list_files(str(source), ENDINGS)
        return cls(files, settings.field, settings.split, settings.encoding)

    def __iter__(self) -> Iterator[Document]:
        return chain.from_iterable(map(self.documents, range(len(self.files))))

    def documents(self, file: int) -> Iterator[Document]:
        path = self.files[file]
        names = _TEXT_FIELDS if self.field is None else (field_name(self.field),)
        if split_name(path)[1] in RECORD_ENDINGS:
            keys = (*names, *conversations.FIELDS) if self.field is None else names
            found = (_text(row, names) for row in read_rows(path, self.encoding, keys, may_be_empty=True))
        else:
            place = "" if self.split == "files" else f", {self.split[:-1]} {{}}"
            texts = enumerate(self._plain(path), 1)
            found = ((text, Row(path + place.format(number), {"text": text})) for number, text in texts)
        for position, (text, row) in enumerate(found):
            if len(text) > MAX_CHARACTERS:
                raise InputError(
                    f"{path}: document {position + 1} has more than the limit of {MAX_CHARACTERS:,} "
                    f"characters. For plain text, pass --split lines or --split paragraphs."
                )
            yield Document(file, position, text, row)

    def _plain(self, path: str) -> Iterator[str]:
        lines = read_lines(path, self.encoding)
        if self.split == "lines":
            return (line.removesuffix("\n") for line in lines if not line.isspace())
        if self.split == "paragraphs":
            runs = groupby(lines, str.isspace)
            return (_joined(run).removesuffix("\n") for is_blank, run in runs if not is_blank)
        return iter([_joined(lines)])


def _joined(lines: Iterator[str]) -> str:
    """Stop as soon as the text is too long."""
    taken, length = [], 0
    while length <= MAX_CHARACTERS + 1 and (line := next(lines, "")):
        taken.append(line)
        length += len(line)
    return "".join(taken)


def _text(row: Row, names: tuple[str, ...]) -> tuple[str, Row]:
    if isinstance(row.value, str):
        line, row = row.line, Row(row.place, {names[0]: row.value})
        row.line = line
    text = row.text(*names) or row.text(*filter(row.get, names))
    if names is _TEXT_FIELDS and isinstance(row.value, dict) and _may_be_example(tuple(row.value)):
        try:
            example = examples.read_example(row, text)
        except InputError:
            if not text:  # beside a text, a field of such a name may mean something else
                raise
        else:
            if example is not None:
                return example, row
    if text or row.get(*names) is not None:
        return text, row
    raise row.lacks(f"a text in `{names[0]}` (or in the field that --field names)")


@lru_cache(maxsize=256)
def _may_be_example(names: tuple[str, ...]) -> bool:
    return not examples.FIELDS.isdisjoint(field_names(names))


def in_batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text) + 64) >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
