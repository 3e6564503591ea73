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
MATCHES, TOTALS, REFERENCE_LENGTH, COLUMNS = slice(0, 4), slice(4, 8), 8, 9


def counts(split: Sequence[Sequence[list[str]]]) -> Array:
    lengths = [
        (
            size,
            size - 1,
            size - 2,
            size - 3,
            min([(abs(len(other) - size), len(other)) for other in others])[1],
        )
        for own, *others in split
        for size in [len(own)]
    ]
    return np.concatenate([matches(split, ORDERS), np.maximum(lengths, 0)], axis=1)


def bleu(sums: Array, effective_order: bool) -> Array:
    """From 0 to 1. With `effective_order`, a text of under four tokens is judged by the orders it has."""
    found, totals = sums[:, MATCHES], sums[:, TOTALS]
    exists, missed = totals > 0, found == 0
    smoothed = np.where(missed, 0.5 ** missed.cumsum(1), found)
    logs = np.log(np.divide(smoothed, totals, out=np.ones(totals.shape), where=exists)).sum(1)
    orders = exists.sum(1)
    brevity = np.minimum(0, 1 - sums[:, REFERENCE_LENGTH] / np.maximum(totals[:, 0], 1))
    scored = ~missed[:, 0] & (effective_order | (orders == ORDERS))
    return np.asarray(np.exp(brevity + logs / np.maximum(orders, 1)) * scored)


@dataclass(frozen=True)
class Bleu:
    splitter: Splitter

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        return counts(list(map(self.splitter.split, pairs)))

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"bleu": 100 * bleu(sums, effective_order=False)}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {"bleu": (100 * bleu(statistics, effective_order=True)).tolist()}
