"""Tokenized documents, and the batches of rows that training reads."""

from collections.abc import Iterator, Sequence
from itertools import batched, count
from typing import NamedTuple

import numpy as np

from ...evaluators.arrays import Array

_SORTED_BATCHES = 16  # this many batches are sorted by length together, which saves padding


class Row(NamedTuple):
    tokens: Array
    loss_mask: Array

    @property
    def target_count(self) -> int:
        """The first token is only context."""
        return int(self.loss_mask[1:].sum())


class TokenizedData(NamedTuple):
    """Every document's tokens, one document after another."""

    tokens: Array
    loss_mask: Array
    offsets: Array  # where each document starts, and where the last one ends
    is_plain_text: bool

    @property
    def document_count(self) -> int:
        return len(self.offsets) - 1

    def token_count(self, documents: Sequence[int]) -> int:
        """Count all but the first token of each."""
        counts = np.diff(self.offsets) - 1
        return int(counts[np.asarray(documents, int)].sum())

    def rows(self, documents: Sequence[int], length: int) -> list[Row]:
        """Join the documents and cut them into rows. Those overlap by a token, so each is a target once."""
        spans = [slice(self.offsets[document], self.offsets[document + 1]) for document in documents]
        tokens = np.concatenate([self.tokens[span] for span in spans])
        loss_mask = np.concatenate([self.loss_mask[span] for span in spans])
        cuts = (slice(start, start + length + 1) for start in range(0, len(tokens) - 1, length))
        return [Row(tokens[cut], loss_mask[cut]) for cut in cuts if loss_mask[cut][1:].any()]

    def batches(self, documents: Sequence[int], length: int, size: int, seed: int) -> Iterator[list[Row]]:
        """Yield shuffled batches, epoch after epoch, each with its longest row first."""
        for epoch in count():
            rng = np.random.default_rng([seed, epoch])
            order = rng.permutation(documents).tolist()
            if self.is_plain_text:  # packed
                rows = self.rows(order, length)
            else:  # a conversation must not attend to another
                rows = [row for document in order for row in self.rows([document], length)]
            if not rows:
                return
            shuffled = [rows[index] for index in rng.permutation(len(rows))]
            for group in batched(shuffled, size * _SORTED_BATCHES, strict=False):
                by_length = sorted(group, key=lambda row: -len(row.tokens))
                for start in rng.permutation(range(0, len(by_length), size)):
                    yield by_length[start : start + size]
