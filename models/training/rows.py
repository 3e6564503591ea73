"""Documents as tokens, and as batches of rows."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from ...evaluators.arrays import Array

_SORTED_BATCHES = 16  # conversations of like length share a batch, within this many


class Row(NamedTuple):
    tokens: Array
    is_predicted: Array


class Encoded(NamedTuple):
    """Every document's tokens, one after another."""

    tokens: Array
    is_predicted: Array
    starts: Array  # and the last one's end
    is_plain: bool

    def size(self, documents: Sequence[int]) -> int:
        return int((np.diff(self.starts) - 1)[np.asarray(documents, int)].sum())

    def rows(self, documents: Sequence[int], length: int) -> list[Row]:
        """Join the documents, and cut them so that each token is predicted once."""
        tokens, is_predicted = (
            np.concatenate([column[self.starts[at] : self.starts[at + 1]] for at in documents])
            for column in self[:2]
        )
        cuts = (slice(start, start + length + 1) for start in range(0, len(tokens) - 1, length))
        return [Row(tokens[cut], is_predicted[cut]) for cut in cuts if is_predicted[cut][1:].any()]

    def batches(self, documents: Sequence[int], length: int, size: int, seed: int) -> Iterator[list[Row]]:
        """Epoch after epoch. Plain text is packed, and a conversation sees no other."""
        for epoch in count():
            chance = np.random.default_rng([seed, epoch])
            order = chance.permutation(documents).tolist()
            parts = [order] if self.is_plain else [[at] for at in order]
            rows = [row for part in parts for row in self.rows(part, length)]
            if not rows:
                return
            rows = [rows[at] for at in chance.permutation(len(rows))]
            for start in range(0, len(rows), size * _SORTED_BATCHES):
                some = sorted(rows[start : start + size * _SORTED_BATCHES], key=lambda row: -len(row.tokens))
                yield from (
                    some[first : first + size] for first in chance.permutation(range(0, len(some), size))
                )
