"""The paired permutation test, and the correction for making several."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, gammaln

from ..arrays import Array

LEVEL = 0.05
_TIE = 1e-11  # sums this close, as a share of the largest, differ only by floating-point error
_MOST_SUMS = 1 << 18  # that are listed for one half of the differences
_DRAWS = 1 << 15
_MOST_DRAWN = 512  # differences; the smaller ones beyond these add up to a normal variable


def p_value(differences: Array) -> float:
    """The two-sided sign-flip test of their sum. For right-or-wrong items it is McNemar's exact test.

    Flipping signs picks a random subset of the sizes to be the lighter side, so p is twice the chance that
    such a subset weighs no more than the lighter side that was seen.
    """
    moved = differences[np.abs(differences) > 1e-9 / max(1, len(differences))]
    sizes = np.sort(np.abs(moved))
    tie = _TIE * float(sizes.sum())
    limit = float(min(moved[moved > 0].sum(), -moved[moved < 0].sum())) + tie
    fitting = sizes[sizes <= limit]
    chance = _exact_chance(fitting, limit, tie)
    if chance is None:
        chance = _sampled_chance(fitting, limit)
    # Each size above the limit must stay out of the subset.
    return min(1.0, 2 * chance * 0.5 ** (len(sizes) - len(fitting)))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]


def _exact_chance(sizes: Array, limit: float, tie: float) -> float | None:
    """List the subset sums of two halves and combine them. Return None if there are too many."""
    if not len(sizes):
        return 1.0
    distinct, counts = _merge_ties(sizes, np.ones(len(sizes), int), tie)
    halves = []
    for start in (0, 1):
        half = _subset_sums(distinct[start::2], counts[start::2], limit, tie)
        if half is None:
            return None
        halves.append(half)
    (sums, chances), (other_sums, other_chances) = halves
    cumulative = np.concatenate([[0.0], other_chances.cumsum()])
    return float(chances @ cumulative[np.searchsorted(other_sums, limit - sums, side="right")])


def _subset_sums(sizes: Array, counts: Array, limit: float, tie: float) -> tuple[Array, Array] | None:
    """Return the sums up to the limit, in order, with their chances."""
    sums, chances, listed = np.zeros(1), np.ones(1), 0
    for size, count in zip(sizes, counts, strict=True):
        listed += len(sums) * (count + 1)
        if listed > _MOST_SUMS:
            return None
        taken = np.arange(count + 1)
        log_ways = gammaln(count + 1) - gammaln(taken + 1) - gammaln(count - taken + 1)
        sums = np.add.outer(size * taken, sums).ravel()
        chances = np.outer(np.exp(log_ways - count * math.log(2)), chances).ravel()
        order = np.argsort(sums, kind="stable")[: np.count_nonzero(sums <= limit)]
        sums, chances = _merge_ties(sums[order], chances[order], tie)
    return sums, chances


def _merge_ties(ordered: Array, weights: Array, tie: float) -> tuple[Array, Array]:
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > tie)
    return ordered[starts], np.add.reduceat(weights, starts)


def _sampled_chance(sizes: Array, limit: float) -> float:
    """Importance sampling: subsets are drawn to weigh about the limit, which keeps tiny chances precise."""
    tilt = _tilt(sizes, limit)
    chances = expit(-tilt * sizes)  # of each size being in the subset
    small, small_chances = sizes[:-_MOST_DRAWN], chances[:-_MOST_DRAWN]
    random = np.random.default_rng(0)
    sums = random.normal(
        small @ small_chances, math.sqrt(small**2 @ (small_chances * (1 - small_chances))), _DRAWS
    )
    for size, chance in zip(sizes[-_MOST_DRAWN:], chances[-_MOST_DRAWN:], strict=True):
        sums += size * (random.random(_DRAWS, np.float32) < chance)
    log_scale = -np.log(2 * (1 - chances)).sum()
    return float(np.exp(log_scale + tilt * sums[sums <= limit]).sum() / _DRAWS)


def _tilt(sizes: Array, limit: float) -> float:
    """Return how strongly large sizes must be avoided for a subset's mean weight to be the limit."""
    from scipy.optimize import brentq

    if sizes.sum() / 2 <= limit * (1 + _TIE):
        return 0.0
    shares = sizes / limit
    return float(brentq(lambda tilt: shares @ expit(-tilt * shares) - 1, 0, len(sizes), rtol=1e-3)) / limit
