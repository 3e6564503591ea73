"""Dual numbers (forward-mode differentiation), so that a law is written once, as its formula."""

from typing import Any

import numpy as np

from ..arrays import Array


class Dual:
    __array_ufunc__ = None  # an array on the left leaves the operation to this class

    def __init__(self, value: Any, derivatives: dict[int, Any] | None = None) -> None:
        self.value = value
        self.derivatives = derivatives or {}  # by the coefficient's index

    def __add__(self, other: Any) -> Dual:
        other = _dual(other)
        derivatives = dict(self.derivatives)
        for index, derivative in other.derivatives.items():
            derivatives[index] = derivatives[index] + derivative if index in derivatives else derivative
        return Dual(self.value + other.value, derivatives)

    def __sub__(self, other: Any) -> Dual:
        return self + -_dual(other)

    def __rsub__(self, other: Any) -> Dual:
        return -self + _dual(other)

    def __neg__(self) -> Dual:
        return self._chain(-self.value, -1.0)

    def __mul__(self, other: Any) -> Dual:
        factor = _dual(other)
        # The product rule. The second term adds only derivatives.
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
        return self._chain(value, -value * value if self.derivatives else 0)

    def exp(self) -> Dual:
        value = np.exp(self.value)
        return self._chain(value, value)

    def log(self) -> Dual:
        return self._chain(np.log(self.value), 1 / self.value if self.derivatives else 0)

    def at_most(self, limit: Array) -> Dual:
        return self._chain(np.minimum(self.value, limit), self.value < limit)

    def _chain(self, value: Any, factor: Any) -> Dual:
        """The chain rule, for a function of this number with that `value` and the derivative `factor`."""
        return Dual(value, {index: derivative * factor for index, derivative in self.derivatives.items()})


def _dual(value: Any) -> Dual:
    return value if isinstance(value, Dual) else Dual(value)
