"""Removes the text that training examples share, before they are embedded.

Otherwise all rows with the same system prompt or passage would look alike.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from zlib import crc32

from ...schemas.conversations import Turns
from ...schemas.examples import REPLY_ROLES, SYSTEM_ROLES, turns_of
from ...storage.corpus import Corpus, Document

_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=[。！？\n])")


@dataclass(frozen=True)
class UnsharedText(Corpus):
    """A view of a corpus without system prompts, and without sentences that occur in several prompts."""

    shared_sentences: frozenset[int]

    @classmethod
    def of(cls, corpus: Corpus, limit: int | None) -> UnsharedText:
        first_prompt: dict[int, int] = {}  # for each sentence, a hash of the first prompt that had it
        shared: set[int] = set()
        for document in islice(corpus, limit):
            prompt = tuple(text for role, text in _turns(document) if role not in REPLY_ROLES)
            prompt_hash = hash(prompt)
            for text in prompt:
                for key in map(_sentence_key, _SENTENCE_END.split(text)):
                    if first_prompt.setdefault(key, prompt_hash) != prompt_hash:
                        shared.add(key)
        return cls(**vars(corpus), shared_sentences=frozenset(shared))

    def documents(self, file: int) -> Iterator[Document]:
        for document in super().documents(file):
            texts = [text if role in REPLY_ROLES else self._unshared(text) for role, text in _turns(document)]
            if texts:
                yield document._replace(text="\n".join(filter(None, texts)))
            else:
                yield document

    def _unshared(self, text: str) -> str:
        sentences = _SENTENCE_END.split(text)
        return "".join(part for part in sentences if _sentence_key(part) not in self.shared_sentences)


def _turns(document: Document) -> Turns:
    """Return all but the system turns. Plain text has none."""
    turns = turns_of(document.text) or ()
    return tuple((role, text) for role, text in turns if role not in SYSTEM_ROLES)


def _sentence_key(sentence: str) -> int:
    """Unlike `hash`, this is the same in every process. The length makes collisions rarer."""
    content = sentence.strip().encode(errors="replace")
    return len(content) << 32 | crc32(content)
