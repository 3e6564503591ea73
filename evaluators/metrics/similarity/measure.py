"""The interface of a similarity metric: statistics for each pair, and scores from their sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ...arrays import Array
from .words import Splitter

Texts = Sequence[str]  # a prediction, and then its references


def best_score(metric: str) -> float:
    return 100.0 if metric in ("bleu", "chrf", "chrf++") else 1.0


class Measure(Protocol):
    """A score depends only on summed statistics, so a corpus, a group and a resample are scored alike."""

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        """Return one row for each pair. A row does not depend on the other pairs."""

    def scores(self, sums: Array) -> dict[str, Array]:
        """Score each row of sums, by metric name. NaN is a part that does not apply."""

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        """Return each pair's values for its item line, as lists by key."""


@dataclass(frozen=True)
class BestReference:
    """The mean over pairs of a prediction's best score against any one of its references."""

    name: str
    splitter: Splitter
    score: Callable[[list[str], list[str]], float]

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        """Return each pair's score and a 1, whose sum counts the pairs."""
        rows = []
        for prediction, *references in map(self.splitter.split, pairs):
            rows.append((max([self.score(prediction, reference) for reference in references]), 1.0))
        return np.array(rows)

    def scores(self, sums: Array) -> dict[str, Array]:
        return {self.name: sums[:, 0] / sums[:, 1]}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {self.name: statistics[:, 0].tolist()}
