"""How small a change the paired test can find, and how many items a change needs."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import bdtrc, gammaln, ndtr, ndtri

from ..arrays import Array
from .paired import LEVEL

POWER = 0.8
_MAX_EXACT_CHANGED = 300  # the exact power sums over this many changed items at most
_MAX_ITEMS = 10**7
_BISECTIONS = 14  # finds a change to 1/16,384 of a step
_ITEM_COUNT_PRECISION = 1.02


class Sensitivity:
    """A power analysis in which each item's score rises by one step, falls by one step, or stays.

    The step's size, and how often items change by chance, are estimated from the observed differences.
    """

    def __init__(self, differences: Array, comparisons: int, widest: float | None) -> None:
        """`widest` is the range of a score, which serves as the step if no item changed."""
        self._count = len(differences)
        self._level = LEVEL / comparisons
        # A continuous score such as a loss shifts on every item, and only the spread around that is noise.
        is_continuous = len(np.unique(differences)) > max(3, len(differences) / 2)
        if is_continuous:
            differences = differences - differences.mean()
        self._step = widest or 0.0
        self._noise = 0.0  # the probability of a step in each direction between equal models
        total_change = np.abs(differences).sum()
        if total_change > 1e-9:
            squares = differences @ differences
            real_change = max(0.0, abs(differences.sum()) - math.sqrt(squares))  # beyond one standard error
            self._step = float(squares / total_change)
            self._noise = (total_change - real_change) / 2 / (self._step * self._count - real_change)

    def detectable(self) -> float | None:
        """Return the smallest change that the test finds four times in five, or None if there is none."""
        if not self._step or self._power(self._count, 1) < POWER:
            return None
        low, high = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if self._power(self._count, middle) < POWER:
                low = middle
            else:
                high = middle
        return high * self._step

    def items_needed(self, change: float) -> int | None:
        """Return about how many items make this change detectable, or None if no practical number does."""
        if not self._step:
            return None
        effect = min(1, change / self._step)
        low, high = 1, _MAX_ITEMS
        while high > low * _ITEM_COUNT_PRECISION + 1:
            middle = math.ceil(math.sqrt(low * high))
            if self._power(middle, effect) < POWER:
                low = middle
            else:
                high = middle
        return high if high < _MAX_ITEMS else None

    def _power(self, count: int, effect: float) -> float:
        """Return the test's power if the share `effect` of the items rises, and the rest change by chance."""
        p_fall = self._noise * (1 - effect)
        p_change = min(effect + 2 * p_fall, 1 - 1e-12)
        if count * p_change > _MAX_EXACT_CHANGED / 2:  # the normal approximation
            margin = effect * math.sqrt(count) + ndtri(self._level / 2) * math.sqrt(p_change)
            return float(ndtr(margin / math.sqrt(max(p_change - effect**2, 1e-12))))
        changed = np.arange(min(count, _MAX_EXACT_CHANGED) + 1)
        log_ways = gammaln(count + 1) - gammaln(changed + 1) - gammaln(count - changed + 1)
        probabilities = np.exp(
            log_ways + changed * math.log(p_change) + (count - changed) * math.log1p(-p_change)
        )
        rising_share = min(1, (effect + p_fall) / p_change)
        return float(probabilities @ bdtrc(_critical_rises(self._level)[changed], changed, rising_share))


@lru_cache(maxsize=16)
def _critical_rises(level: float) -> Array:
    """For each number of changed items, return the most rises that are not yet significant."""
    changed = np.arange(_MAX_EXACT_CHANGED + 1)
    tails = bdtrc(np.minimum(changed[None], changed[:, None]), changed[:, None], 0.5)
    return np.asarray((tails <= level / 2).argmax(1))
