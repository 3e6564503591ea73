"""Bootstrap resampling of summed statistics, and the intervals and the paired test that come from it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ....schemas.results import Metric
from ...arrays import Array

_RESAMPLES = 1000
_MAX_BLOCKS = 256  # more units than this are resampled in random blocks, which bounds the cost


class Estimate(NamedTuple):
    value: float  # the score of the data as it is
    resampled: Array  # the score of each resample; a single unit has no resamples


def resampled_sums(statistics: Array, unit_of_row: Array, seed: int) -> Array:
    """Return the column sums of `statistics`, and below them those of each resample of its units."""
    block_of_unit, block_counts = _draw_blocks(seed, int(unit_of_row.max()) + 1)
    block_of_row = block_of_unit[unit_of_row]
    block_sums = np.stack([np.bincount(block_of_row, column) for column in statistics.T], axis=1)
    return np.vstack([statistics.sum(0), block_counts @ block_sums])


@lru_cache(maxsize=2)
def _draw_blocks(seed: int, units: int) -> tuple[Array, Array]:
    """Return each unit's block, and how often each resample draws each block."""
    random = np.random.default_rng(abs(seed))
    blocks = min(units, _MAX_BLOCKS)
    resamples = _RESAMPLES if units > 1 else 0
    draws = random.integers(blocks, size=(resamples, blocks))
    draws += blocks * np.arange(resamples)[:, None]  # separate ranges let one bincount serve all resamples
    counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
    return random.permutation(units) % blocks, counts


def interval(estimate: Estimate, score_range: tuple[float, float]) -> Metric:
    """Return the value with its 95% percentile interval. Without resamples, that is the whole range."""
    value, resampled = estimate
    low, high = np.nanquantile(resampled, (0.025, 0.975)) if len(resampled) else score_range
    return Metric(float(value), float(min(low, value)), float(max(high, value)))


def paired_test(
    first: Estimate, second: Estimate, best_score: float, differing_items: int
) -> dict[str, float]:
    """Test the difference between two systems that were scored on the same resamples."""
    difference = first.value - second.value
    resampled = first.resampled - second.resampled
    resampled = resampled[~np.isnan(resampled)]
    metric = interval(Estimate(difference, resampled), (-best_score, best_score))
    as_extreme = np.sum(np.abs(resampled - difference) >= abs(difference))
    p_value = (1 + as_extreme) / (1 + len(resampled))
    # A few differing items can all lean one way by chance, which no resample shows.
    min_p_value = min(1.0, 2.0 ** (1 - differing_items))
    return {
        "difference": metric.value,
        "low": metric.low,
        "high": metric.high,
        "p": float(max(p_value, min_p_value)),
    }
