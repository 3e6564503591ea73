"""The paired permutation test, and Holm's correction for multiple comparisons."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, gammaln

from ..arrays import Array

LEVEL = 0.05
_TIE_TOLERANCE = 1e-11  # sums this close, as a share of the largest, differ only by floating-point error
_MAX_SUMS = 1 << 18  # the exact test gives up if one half of the differences has more subset sums
_DRAWS = 1 << 15
_MAX_DRAWN_SIZES = 512  # only the largest differences are drawn; the sum of the rest is taken as normal


def p_value(differences: Array) -> float:
    """The two-sided sign-flip test of their sum. For right-or-wrong items it is McNemar's exact test.

    Flipping signs at random makes a random subset of the differences negative. So p is twice the probability
    that the sizes in a random subset add up to no more than the observed gains or losses, whichever is less.
    """
    nonzero = differences[np.abs(differences) > 1e-9 / max(1, len(differences))]
    sizes = np.sort(np.abs(nonzero))
    tolerance = _TIE_TOLERANCE * float(sizes.sum())
    gains = nonzero[nonzero > 0].sum()
    losses = -nonzero[nonzero < 0].sum()
    limit = float(min(gains, losses)) + tolerance
    small_sizes = sizes[sizes <= limit]
    probability = _exact_probability(small_sizes, limit, tolerance)
    if probability is None:
        probability = _sampled_probability(small_sizes, limit)
    # Each size above the limit must stay out of the subset.
    return min(1.0, 2 * probability * 0.5 ** (len(sizes) - len(small_sizes)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, in the same order."""
    order = np.argsort(p_values)
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * multipliers)
    return [min(1.0, float(value)) for value in adjusted]


def _exact_probability(sizes: Array, limit: float, tolerance: float) -> float | None:
    """Meet in the middle: combine the subset sums of two halves. Return None if there are too many."""
    if not len(sizes):
        return 1.0
    distinct, counts = _merge_ties(sizes, np.ones(len(sizes), int), tolerance)
    halves = []
    for start in (0, 1):
        half = _subset_sums(distinct[start::2], counts[start::2], limit, tolerance)
        if half is None:
            return None
        halves.append(half)
    (sums, probabilities), (other_sums, other_probabilities) = halves
    cumulative = np.concatenate([[0.0], other_probabilities.cumsum()])
    return float(probabilities @ cumulative[np.searchsorted(other_sums, limit - sums, side="right")])


def _subset_sums(sizes: Array, counts: Array, limit: float, tolerance: float) -> tuple[Array, Array] | None:
    """Return the sums up to the limit, sorted, with their probabilities, or None if there are too many."""
    sums = np.zeros(1)
    probabilities = np.ones(1)
    listed = 0
    for size, count in zip(sizes, counts, strict=True):
        listed += len(sums) * (count + 1)
        if listed > _MAX_SUMS:
            return None
        taken = np.arange(count + 1)
        log_ways = gammaln(count + 1) - gammaln(taken + 1) - gammaln(count - taken + 1)
        sums = np.add.outer(size * taken, sums).ravel()
        probabilities = np.outer(np.exp(log_ways - count * math.log(2)), probabilities).ravel()
        order = np.argsort(sums, kind="stable")[: np.count_nonzero(sums <= limit)]
        sums, probabilities = _merge_ties(sums[order], probabilities[order], tolerance)
    return sums, probabilities


def _merge_ties(ordered: Array, weights: Array, tolerance: float) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > tolerance)
    return ordered[starts], np.add.reduceat(weights, starts)


def _sampled_probability(sizes: Array, limit: float) -> float:
    """Importance sampling: subsets are drawn with sums near the limit, which keeps a tiny p precise."""
    tilt = _tilt(sizes, limit)
    probabilities = expit(-tilt * sizes)  # of each size being in the subset
    small, small_probabilities = sizes[:-_MAX_DRAWN_SIZES], probabilities[:-_MAX_DRAWN_SIZES]
    random = np.random.default_rng(0)
    small_mean = small @ small_probabilities
    small_variance = small**2 @ (small_probabilities * (1 - small_probabilities))
    sums = random.normal(small_mean, math.sqrt(small_variance), _DRAWS)
    for size, probability in zip(sizes[-_MAX_DRAWN_SIZES:], probabilities[-_MAX_DRAWN_SIZES:], strict=True):
        sums += size * (random.random(_DRAWS, np.float32) < probability)
    log_scale = -np.log(2 * (1 - probabilities)).sum()
    return float(np.exp(log_scale + tilt * sums[sums <= limit]).sum() / _DRAWS)


def _tilt(sizes: Array, limit: float) -> float:
    """Return the exponential tilt at which the mean sum of a random subset equals the limit."""
    from scipy.optimize import brentq

    if sizes.sum() / 2 <= limit * (1 + _TIE_TOLERANCE):
        return 0.0
    shares = sizes / limit
    return float(brentq(lambda tilt: shares @ expit(-tilt * shares) - 1, 0, len(sizes), rtol=1e-3)) / limit
