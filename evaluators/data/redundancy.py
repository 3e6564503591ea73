"""How much of a corpus can go, from trials on the full, the pruned and randomly pruned sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ...schemas.results import Metric
from ..arrays import Array


def random_like(kept: Array, sizes: Array, seed: int) -> list[int]:
    """Return random documents with as much text as the kept ones, so that neither set has more to learn."""
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = int(np.abs(np.cumsum(sizes[order]) - sizes[kept].sum()).argmin()) + 1
    return sorted(order[:count].tolist())


class Trials:
    """Held-out losses by set and seed. A seed gives every set the same first weights."""

    def __init__(self, losses: Sequence[Sequence[float]]) -> None:
        self._logs = np.log(losses)
        sets, seeds = self._logs.shape
        # Three seeds say little of one set's scatter, so it is pooled over all the sets.
        rest = self._logs - self._logs.mean(0) - self._logs.mean(1, keepdims=True) + self._logs.mean()
        freedom = max(1, (sets - 1) * (seeds - 1))
        self._reach = stdtrit(freedom, 0.975) * np.sqrt(2 * (rest**2).sum() / freedom / seeds)

    def rise(self, own: int, other: int) -> Metric:
        """Return the share by which one set's loss is above another's."""
        centre = (self._logs[own] - self._logs[other]).mean()
        return Metric(*(float(np.expm1(centre + side * self._reach)) for side in (0, -1, 1)))


def redundancy(sets: Sequence[dict[str, Any]], kind: str, margin: float) -> Metric:
    """The value is the largest share that is shown to cost no more than the margin, as all smaller ones are.

    The high end is the smallest share that is shown to cost more.
    """
    shown = 0.0
    for own in sets:
        if own[kind]["high"] > margin:
            break
        shown = own["share"]
    return Metric(
        shown, shown, next((o["share"] for o in sets if o["share"] > shown and o[kind]["low"] > margin), 1.0)
    )
