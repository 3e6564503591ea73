"""Numbers that carry their exact derivatives, so that a law is written once, as its formula."""

from typing import Any

import numpy as np

from ..arrays import Array


class Dual:
    __array_ufunc__ = None  # an array on the left leaves the operation to this class

    def __init__(self, value: Any, slopes: dict[int, Any] | None = None) -> None:
        self.value, self.slopes = value, slopes or {}  # by the number of the parameter

    def __add__(self, other: Any) -> Dual:
        other, slopes = _dual(other), dict(self.slopes)
        for at, slope in other.slopes.items():
            slopes[at] = slopes[at] + slope if at in slopes else slope
        return Dual(self.value + other.value, slopes)

    def __sub__(self, other: Any) -> Dual:
        return self + -_dual(other)

    def __rsub__(self, other: Any) -> Dual:
        return -self + _dual(other)

    def __neg__(self) -> Dual:
        return self._chain(-self.value, -1.0)

    def __mul__(self, other: Any) -> Dual:
        factor = _dual(other)
        return self._chain(self.value * factor.value, factor.value) + factor._chain(0.0, self.value)

    def __truediv__(self, other: Any) -> Dual:
        return self * _dual(other).inverse()

    def __rtruediv__(self, other: Any) -> Dual:
        return self.inverse() * _dual(other)

    def __pow__(self, other: Any) -> Dual:
        return (self.log() * _dual(other)).exp()

    def __rpow__(self, other: Any) -> Dual:
        return (self * Dual(np.log(other))).exp()

    __radd__, __rmul__ = __add__, __mul__

    def inverse(self) -> Dual:
        value = 1 / self.value
        return self._chain(value, -value * value if self.slopes else 0)

    def exp(self) -> Dual:
        value = np.exp(self.value)
        return self._chain(value, value)

    def log(self) -> Dual:
        return self._chain(np.log(self.value), 1 / self.value if self.slopes else 0)

    def at_most(self, limit: Array) -> Dual:
        return self._chain(np.minimum(self.value, limit), self.value < limit)

    def _chain(self, value: Any, factor: Any) -> Dual:
        return Dual(value, {at: slope * factor for at, slope in self.slopes.items()})


def _dual(value: Any) -> Dual:
    return value if isinstance(value, Dual) else Dual(value)
