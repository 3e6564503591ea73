"""Embeds each example without what it shares, which would make all of a system prompt's rows look alike."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from tempfile import TemporaryFile
from zlib import crc32

from ...evaluators.arrays import Array
from ...schemas.conversations import Turns
from ...schemas.examples import REPLY_ROLES, SETTING_ROLES, turns_of
from ...storage.corpus import Corpus, Document
from ...storage.register import Register
from .corpus_scores import CorpusEvidence

_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？\n])")


@dataclass(frozen=True)
class OwnText(Corpus):
    """A corpus whose examples lack their settings, and the sentences that different questions share."""

    shared: frozenset[int]

    @classmethod
    def of(cls, corpus: Corpus, limit: int | None) -> OwnText:
        first_asker: dict[int, int] = {}
        shared: set[int] = set()
        for document in islice(corpus, limit):
            asked = [text for role, text in _turns(document) if role not in REPLY_ROLES]
            asker = hash(tuple(asked))
            keys = (_key(sentence) for text in asked for sentence in _SENTENCE_END.split(text))
            shared.update(key for key in keys if first_asker.setdefault(key, asker) != asker)
        return cls(**vars(corpus), shared=frozenset(shared))

    def documents(self, file: int) -> Iterator[Document]:
        for document in super().documents(file):
            own = [text if role in REPLY_ROLES else self._own(text) for role, text in _turns(document)]
            yield document._replace(text="\n".join(filter(None, own))) if own else document

    def _own(self, text: str) -> str:
        return "".join(own for own in _SENTENCE_END.split(text) if _key(own) not in self.shared)


class OwnTextEvidence(CorpusEvidence):
    def vectors(self) -> tuple[Array, Array]:
        return self._own_vectors

    @cached_property
    def _own_vectors(self) -> tuple[Array, Array]:
        limit = self._settings.limit
        with TemporaryFile() as spool:
            register = Register(OwnText.of(self._register.corpus, limit), limit, spool)
            evidence = CorpusEvidence(register, self._settings)
            vectors = evidence.vectors()
        self.described = evidence.described
        return vectors


def _turns(document: Document) -> Turns:
    return tuple(turn for turn in turns_of(document.text) or () if turn[0] not in SETTING_ROLES)


def _key(sentence: str) -> int:
    """The same in every process. The length makes a clash rarer."""
    content = sentence.strip().encode(errors="replace")
    return len(content) << 32 | crc32(content)
