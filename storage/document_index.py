"""Each document's name, position and size, saved on the first pass so that a corpus is parsed only once."""

import marshal
from collections.abc import Iterator
from itertools import islice
from typing import IO

from .corpus import Corpus

_BATCH_SIZE = 4096


class DocumentIndex:
    """Covers the first `limit` documents. The entries live in `scratch_file`, not in memory."""

    def __init__(self, corpus: Corpus, limit: int | None, scratch_file: IO[bytes]) -> None:
        self.corpus = corpus
        self._limit = limit
        self._file = scratch_file
        self._count: int | None = None

    def texts(self) -> Iterator[str]:
        """Yield each document's text, and build the index on the way."""
        self._file.seek(0)
        entries = []
        count = 0
        for count, document in enumerate(islice(self.corpus, self._limit), 1):
            entries.append((document.name, document.file, document.position, len(document.text)))
            if count % _BATCH_SIZE == 0:
                self._write(entries)
                entries.clear()
            yield document.text
        self._write(entries)
        self._count = count

    def __len__(self) -> int:
        if self._count is None:
            return sum(1 for _ in self.texts())
        return self._count

    def __iter__(self) -> Iterator[tuple[str, int, int, int]]:
        """Yield each document's name, file number, position in that file and length in characters."""
        batch_count = len(self) // _BATCH_SIZE + 1
        self._file.seek(0)
        for _ in range(batch_count):
            yield from marshal.loads(marshal.load(self._file))

    def _write(self, entries: list[tuple[str, int, int, int]]) -> None:
        # Marshalled twice, because `load` would read the file once for every small object.
        marshal.dump(marshal.dumps(entries), self._file)
