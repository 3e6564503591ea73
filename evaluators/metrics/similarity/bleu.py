"""BLEU with sacreBLEU's defaults: four orders, exponential smoothing, and the nearest reference length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array
from .measure import Texts
from .ngrams import matches
from .words import Splitter

ORDERS = 4
# The columns of a row of statistics.
MATCHES = slice(0, 4)  # matching n-grams, by order
TOTALS = slice(4, 8)  # the prediction's n-grams, by order
REFERENCE_LENGTH = 8
COLUMNS = 9


def counts(pairs: Sequence[Sequence[list[str]]]) -> Array:
    """Return a row of statistics for each tokenized pair."""
    lengths = []
    for prediction, *references in pairs:
        size = len(prediction)
        _, nearest_length = min([(abs(len(reference) - size), len(reference)) for reference in references])
        lengths.append((size, size - 1, size - 2, size - 3, nearest_length))
    return np.concatenate([matches(pairs, ORDERS), np.maximum(lengths, 0)], axis=1)


def bleu(sums: Array, effective_order: bool) -> Array:
    """Score each row of statistics from 0 to 1.

    With `effective_order`, a text of under four tokens is scored on the orders that it has, instead of 0.
    """
    matched = sums[:, MATCHES]
    totals = sums[:, TOTALS]
    has_ngrams = totals > 0
    has_no_match = matched == 0
    smoothed = np.where(has_no_match, 0.5 ** has_no_match.cumsum(1), matched)
    log_precisions = np.log(np.divide(smoothed, totals, out=np.ones(totals.shape), where=has_ngrams))
    orders = has_ngrams.sum(1)
    log_brevity_penalty = np.minimum(0, 1 - sums[:, REFERENCE_LENGTH] / np.maximum(totals[:, 0], 1))
    scores = np.exp(log_brevity_penalty + log_precisions.sum(1) / np.maximum(orders, 1))
    is_scored = ~has_no_match[:, 0] & (effective_order | (orders == ORDERS))
    return np.asarray(np.where(is_scored, scores, 0.0))


@dataclass(frozen=True)
class Bleu:
    splitter: Splitter

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        return counts(list(map(self.splitter.split, pairs)))

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"bleu": 100 * bleu(sums, effective_order=False)}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {"bleu": (100 * bleu(statistics, effective_order=True)).tolist()}
