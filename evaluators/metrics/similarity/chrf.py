"""chrF and chrF++ with sacreBLEU's defaults: six orders of characters, two of words, and beta 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import punctuation
from typing import Any

import numpy as np

from ...arrays import Array
from .measure import Texts
from .ngrams import Tokens, matches

_PUNCTUATION = frozenset(punctuation)
_CHARACTER_ORDERS = 6
_BETA_SQUARED = 4  # recall counts twice as much as precision
_PREDICTED, _EXPECTED, _MATCHED = range(3)  # the n-grams of the prediction, of the reference, and of both


def _words(text: str) -> list[str]:
    """Split at spaces, and split one punctuation mark off each word's end, or else off its start."""
    words: list[str] = []
    for word in text.split():
        if word[-1] in _PUNCTUATION and len(word) > 1:
            words += word[:-1], word[-1]
        elif word[0] in _PUNCTUATION and len(word) > 1:
            words += word[0], word[1:]
        else:
            words.append(word)
    return words


def _characters(text: str) -> str:
    return "".join(text.split())


def _counts(pairs: Sequence[Texts], split: Callable[[str], Tokens], orders: int) -> Array:
    """Count n-grams. The axes are the references of all pairs, the three kinds of count, and the order."""
    tokens = []
    for texts in pairs:
        prediction, *references = map(split, texts)
        for reference in references:
            tokens.append((prediction, reference))
    lengths = np.array([(len(prediction), len(reference)) for prediction, reference in tokens])
    counts = np.empty((len(lengths), 3, orders))
    np.maximum(lengths[:, :, None] - np.arange(orders), 0, out=counts[:, :_MATCHED])
    counts[:, _PREDICTED] *= counts[:, _EXPECTED] > 0  # leave out orders that the reference is too short for
    counts[:, _MATCHED] = matches(tokens, orders)
    return counts


def _f_score(sums: Array) -> Array:
    counts = sums.reshape(len(sums), 3, -1)
    ratios = counts[:, _MATCHED:] / np.maximum(counts[:, :_MATCHED], 1)  # precision and recall, by order
    # Summed in order, as sacreBLEU does, so that rounding picks the same reference in a tie.
    ratio_sums = ratios.cumsum(2)[:, :, -1]
    orders = (counts[:, _PREDICTED] > 0).sum(1)
    precision, recall = ratio_sums.T / np.maximum(orders, 1)
    denominator = np.maximum(_BETA_SQUARED * precision + recall, 1e-300)
    return np.asarray(100 * ((1 + _BETA_SQUARED) * precision * recall / denominator))


@dataclass(frozen=True)
class Chrf:
    name: str
    word_orders: int

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        counts = _counts(pairs, _characters, _CHARACTER_ORDERS)
        if self.word_orders:
            counts = np.concatenate([counts, _counts(pairs, _words, self.word_orders)], axis=2)
        rows = counts.reshape(len(counts), -1)
        if len(rows) == len(pairs):
            return rows
        # Some pairs have several references. Keep the row of each pair's best one.
        reference_counts = np.array([len(texts) - 1 for texts in pairs])
        pair_of_row = np.repeat(np.arange(len(pairs)), reference_counts)
        best_first = np.lexsort((-_f_score(rows), pair_of_row))
        pair_starts = np.cumsum(reference_counts) - reference_counts
        return np.asarray(rows[best_first[pair_starts]])

    def scores(self, sums: Array) -> dict[str, Array]:
        return {self.name: _f_score(sums)}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {self.name: _f_score(statistics).tolist()}
