"""How small a change the paired test can find, and how many items a change needs."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import bdtrc, gammaln, ndtr, ndtri

from ..arrays import Array
from .paired import LEVEL

POWER = 0.8
_MOST_SUMMED = 300  # differing items up to which power is summed exactly
_MOST_ITEMS = 10**7


class Sensitivity:
    """Each item is taken to move up or down by one usual step, or to stay, as often as these did."""

    def __init__(self, differences: Array, comparisons: int, widest: float | None) -> None:
        """`widest` is the range of a score. With no differences to go by, that is the step."""
        self._count, self._level = len(differences), LEVEL / comparisons
        if len(np.unique(differences)) > max(3, len(differences) / 2):  # a loss shifts, where a score flips
            differences = differences - differences.mean()
        moved = np.abs(differences).sum()
        self._step = float(differences @ differences / moved) if moved > 1e-9 else widest or 0.0
        self._noise = 0.0  # the chance of a move in each direction between equal models
        if moved > 1e-9:
            real = max(0.0, abs(differences.sum()) - math.sqrt(differences @ differences))  # beyond chance
            self._noise = (moved - real) / 2 / (self._step * self._count - real)

    def detectable(self) -> float | None:
        """Return the least change that is found four times in five, or None if none is."""
        if not self._step or self._power(self._count, 1) < POWER:
            return None
        low, high = 0.0, 1.0
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if self._power(self._count, middle) < POWER else (low, middle)
        return high * self._step

    def items_needed(self, change: float) -> int | None:
        if not self._step:
            return None
        share, low, high = min(1, change / self._step), 1, _MOST_ITEMS
        while high > low * 1.02 + 1:
            middle = math.ceil(math.sqrt(low * high))
            low, high = (middle, high) if self._power(middle, share) < POWER else (low, middle)
        return high if high < _MOST_ITEMS else None

    def _power(self, count: int, change: float) -> float:
        # The change moves its share of the items up, and chance moves the rest.
        down = self._noise * (1 - change)
        moving = min(change + 2 * down, 1 - 1e-12)
        if count * moving > _MOST_SUMMED / 2:
            reach = change * math.sqrt(count) + ndtri(self._level / 2) * math.sqrt(moving)
            return float(ndtr(reach / math.sqrt(max(moving - change**2, 1e-12))))
        moved = np.arange(min(count, _MOST_SUMMED) + 1)
        ways = gammaln(count + 1) - gammaln(moved + 1) - gammaln(count - moved + 1)
        chances = np.exp(ways + moved * math.log(moving) + (count - moved) * math.log1p(-moving))
        return float(chances @ bdtrc(_too_few(self._level)[moved], moved, min(1, (change + down) / moving)))


@lru_cache(maxsize=16)
def _too_few(level: float) -> Array:
    """For each number of moves, the most upward ones that the test still puts down to chance."""
    moved = np.arange(_MOST_SUMMED + 1)
    tails = bdtrc(np.minimum(moved[None], moved[:, None]), moved[:, None], 0.5)
    return np.asarray((tails <= level / 2).argmax(1))
