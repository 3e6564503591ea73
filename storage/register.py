"""Each document's name, place and size, noted on the first pass so that the corpus is parsed only once."""

import marshal
from collections.abc import Iterator
from itertools import islice
from typing import IO

from .corpus import Corpus

_AT_ONCE = 4096


class Register:
    def __init__(self, corpus: Corpus, limit: int | None, spool: IO[bytes]) -> None:
        self.corpus, self._limit, self._spool = corpus, limit, spool
        self._count: int | None = None

    def texts(self) -> Iterator[str]:
        self._spool.seek(0)
        entries, count = [], 0
        for count, document in enumerate(islice(self.corpus, self._limit), 1):
            entries.append((document.name, document.file, document.position, len(document.text)))
            if not count % _AT_ONCE:
                marshal.dump(marshal.dumps(entries), self._spool)
                entries.clear()
            yield document.text
        marshal.dump(marshal.dumps(entries), self._spool)
        self._count = count

    def __len__(self) -> int:
        return sum(1 for _ in self.texts()) if self._count is None else self._count

    def __iter__(self) -> Iterator[tuple[str, int, int, int]]:
        """Yield each document's name, file, position and characters."""
        batches = len(self) // _AT_ONCE + 1
        self._spool.seek(0)
        for _ in range(batches):
            yield from marshal.loads(marshal.load(self._spool))
