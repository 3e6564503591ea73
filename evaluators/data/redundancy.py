"""How much of a corpus can go, from trials on the full, the pruned and randomly pruned sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ...schemas.results import Metric
from ..arrays import Array


def random_subset_like(kept: Array, sizes: Array, seed: int) -> list[int]:
    """Return random documents with as much text as the kept ones, so that neither set has more to learn."""
    order = np.random.default_rng(seed).permutation(len(sizes))
    size_gaps = np.abs(np.cumsum(sizes[order]) - sizes[kept].sum())
    count = int(size_gaps.argmin()) + 1
    return sorted(order[:count].tolist())


class LossComparison:
    """Takes held-out losses by set and seed. A seed gives all sets the same initial weights, so they pair."""

    def __init__(self, losses: Sequence[Sequence[float]]) -> None:
        logs = self._log_losses = np.log(losses)
        sets, seeds = logs.shape
        # Three seeds say little of one set's variance, so it is pooled over the sets, as in a two-way ANOVA.
        residuals = logs - logs.mean(0) - logs.mean(1, keepdims=True) + logs.mean()
        degrees_of_freedom = max(1, (sets - 1) * (seeds - 1))
        standard_error = np.sqrt(2 * (residuals**2).sum() / degrees_of_freedom / seeds)
        self._half_width = stdtrit(degrees_of_freedom, 0.975) * standard_error

    def rise(self, compared: int, baseline: int) -> Metric:
        """Return the share by which one set's loss is above another's, with a 95% interval."""
        centre = (self._log_losses[compared] - self._log_losses[baseline]).mean()
        return Metric(
            float(np.expm1(centre)),
            float(np.expm1(centre - self._half_width)),
            float(np.expm1(centre + self._half_width)),
        )


def redundancy(sets: Sequence[dict[str, Any]], kind: str, margin: float) -> Metric:
    """Return the largest share that is shown to cost no more than the margin, as all smaller shares are.

    The high end is the next share that is shown to cost more. `sets` has the smallest share first, each
    with its rise in loss under the key `kind`.
    """
    safe_share = 0.0
    for comparison in sets:
        if comparison[kind]["high"] > margin:
            break
        safe_share = comparison["share"]
    for comparison in sets:
        if comparison["share"] > safe_share and comparison[kind]["low"] > margin:
            return Metric(safe_share, safe_share, comparison["share"])
    return Metric(safe_share, safe_share, 1.0)
