"""chrF and chrF++ with sacreBLEU's defaults: six orders of characters, two of words, and beta 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import punctuation
from typing import Any

import numpy as np

from ...arrays import Array
from .measure import Texts
from .ngrams import Tokens, matches

_MARKS = frozenset(punctuation)


def _words(text: str) -> list[str]:
    """One mark comes off a word's end, or else off its start."""
    words: list[str] = []
    for word in text.split():
        if word[-1] in _MARKS and len(word) > 1:
            words += word[:-1], word[-1]
        elif word[0] in _MARKS and len(word) > 1:
            words += word[0], word[1:]
        else:
            words.append(word)
    return words


def _characters(text: str) -> str:
    return "".join(text.split())


def _counts(pairs: Sequence[Texts], split: Callable[[str], Tokens], orders: int) -> Array:
    """Return (reference, kind, order), the kinds being the prediction's n-grams, its own, and the matches."""
    tokens = [(own, other) for own, *others in (map(split, texts) for texts in pairs) for other in others]
    lengths = np.array([(len(own), len(other)) for own, other in tokens])
    counts = np.empty((len(lengths), 3, orders))
    np.maximum(lengths[:, :, None] - np.arange(orders), 0, out=counts[:, :2])
    counts[:, 0] *= counts[:, 1] > 0
    counts[:, 2] = matches(tokens, orders)
    return counts


def _f_score(sums: Array) -> Array:
    counts = sums.reshape(len(sums), 3, -1)
    # Summed in order, as sacreBLEU does, so that rounding picks the same reference in a tie.
    shares = (counts[:, 2:] / np.maximum(counts[:, :2], 1)).cumsum(2)[:, :, -1]
    precision, recall = shares.T / np.maximum((counts[:, 0] > 0).sum(1), 1)
    return np.asarray(100 * (5 * precision * recall / np.maximum(4 * precision + recall, 1e-300)))


@dataclass(frozen=True)
class Chrf:
    name: str
    word_orders: int

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        counts = _counts(pairs, _characters, 6)
        if self.word_orders:
            counts = np.concatenate([counts, _counts(pairs, _words, self.word_orders)], axis=2)
        rows = counts.reshape(len(counts), -1)
        if len(rows) == len(pairs):
            return rows
        sizes = np.array([len(texts) - 1 for texts in pairs])
        best_first = np.lexsort((-_f_score(rows), np.repeat(np.arange(len(pairs)), sizes)))
        return np.asarray(rows[best_first[np.cumsum(sizes) - sizes]])

    def scores(self, sums: Array) -> dict[str, Array]:
        return {self.name: _f_score(sums)}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {self.name: _f_score(statistics).tolist()}
