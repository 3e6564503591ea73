"""Minimises the sum of Huber losses on log loss, for thousands of starts and resamples at once.

scipy's solvers take one problem a call, and on tables this small their time is all overhead.
"""

from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np

from ..arrays import Array
from .dual import Dual
from .laws import Law, Sizes

_MOST_STEPS = 300
_CELLS_AT_ONCE = 1 << 16  # keeps a step's arrays in the processor's cache
# The other parameters are fitted as their logarithms.
_BOUNDS = {
    "E": (0, np.inf),
    "alpha": (1e-4, 4),
    "beta": (1e-4, 4),
    "alpha_N": (5e-3, 4),
    "alpha_D": (5e-3, 4),
}
_LOG_BOUNDS = {"R_D": (-7, 12), "R_N": (-7, 12)}


class Family:
    """A law with some parameters perhaps fixed. A point is a row of the others."""

    def __init__(self, law: Law, fixed: Mapping[str, float], huber: float) -> None:
        self._huber = huber
        self.law, self._fixed = law, {name: Dual(np.full((1, 1), value)) for name, value in fixed.items()}
        self.free = [name for name in law.parameters if name not in fixed]
        self._is_log = np.array([name not in _BOUNDS for name in self.free], bool)
        bounds = [(_BOUNDS | _LOG_BOUNDS).get(name, (-60, 300)) for name in self.free]
        self._low, self._high = np.array(bounds).reshape(-1, 2).T

    def starts(self, sizes: Sizes, loss: Array) -> Array:
        columns = [self.law.parameters.index(name) for name in self.free]
        values = np.array(list(self.law.starting_values(sizes, loss)))[:, columns]
        scaled: Array = np.where(self._is_log, np.log(values), values)
        return scaled.clip(self._low, self._high)

    def named(self, points: Array) -> dict[str, Array]:
        values = vars(self._parameters(points, slopes=False))
        return {name: np.broadcast_to(values[name].value[:, 0], len(points)) for name in self.law.parameters}

    @np.errstate(all="ignore")
    def log_loss(self, points: Array, sizes: Sizes) -> Array:
        """Return a row for each point, and a column for each run."""
        loss = self.law.formula(self._parameters(points, slopes=False), sizes).value
        return np.broadcast_to(np.log(loss), (len(points), len(sizes.data)))

    def solve(self, starts: Array, weights: Array, sizes: Sizes, loss: Array) -> tuple[Array, Array]:
        """Each start has its own weights for the runs. Return where each ends, and its cost there."""
        step = max(16, _CELLS_AT_ONCE // len(loss))
        ends = [
            self._descend(starts[at : at + step].copy(), weights[at : at + step], sizes, np.log(loss))
            for at in range(0, len(starts), step)
        ]
        return np.concatenate([end[0] for end in ends]), np.concatenate([end[1] for end in ends])

    @np.errstate(all="ignore")
    def _descend(self, points: Array, weights: Array, sizes: Sizes, target: Array) -> tuple[Array, Array]:
        """Gauss-Newton, damped towards reweighted least squares, which is safe but crawls on its own."""
        errors, slopes = self._errors(points, sizes, target)
        costs, damping = self._cost(errors, weights), np.ones(len(points))
        live = np.flatnonzero(np.isfinite(costs) & bool(self.free))
        errors, slopes = errors[live], slopes[live]
        for _ in range(_MOST_STEPS):
            if not len(live):
                break
            move, promise = self._move(points[live], errors, slopes, weights[live], damping[live])
            tried = np.clip(points[live] + move, self._low, self._high)
            new_errors, new_slopes = self._errors(tried, sizes, target)
            new_costs = self._cost(new_errors, weights[live])
            better = (new_costs < costs[live]) & np.isfinite(new_slopes.sum((1, 2)))
            is_done = (promise < 1e-7 * costs[live] + 1e-16) & ((damping[live] < 0.1) | ~better)
            points[live[better]], costs[live[better]] = tried[better], new_costs[better]
            new_errors[~better], new_slopes[~better] = errors[~better], slopes[~better]
            damping[live] = np.maximum(damping[live] * np.where(better, 0.35, 6), 1e-6)
            live, errors, slopes = live[~is_done], new_errors[~is_done], new_slopes[~is_done]
        return points, np.nan_to_num(costs, nan=np.inf)

    def _move(
        self, points: Array, errors: Array, slopes: Array, weights: Array, damping: Array
    ) -> tuple[Array, Array]:
        """Return each step, and the fall in cost that its slope promises."""
        reweighted = self._huber / np.maximum(np.abs(errors), self._huber)
        curvature = weights * np.where(reweighted == 1, 1, np.minimum(damping, 1)[:, None] * reweighted)
        gradient = (slopes @ (weights * reweighted * errors)[..., None])[..., 0]
        hessian = (slopes * curvature[:, None]) @ slopes.swapaxes(1, 2)
        free = ~(((points <= self._low) & (gradient > 0)) | ((points >= self._high) & (gradient < 0)))
        gradient, hessian = gradient * free, hessian * free[:, :, None] * free[:, None]
        diagonal = np.einsum("bii->bi", hessian)
        diagonal += (1e-4 * damping**2)[:, None] * (diagonal + 1e-4) + 1e-11 * (diagonal + 1e-4)
        move = -np.linalg.solve(hessian, gradient[..., None])[..., 0]
        return move, -(move * gradient).sum(1)

    def _errors(self, points: Array, sizes: Sizes, target: Array) -> tuple[Array, Array]:
        loss = self.law.formula(self._parameters(points, slopes=True), sizes)
        slopes = np.empty((len(points), len(self.free), len(target)))
        for at, slope in loss.slopes.items():
            np.divide(slope, loss.value, out=slopes[:, at])
        return np.broadcast_to(np.log(loss.value), slopes.shape[::2]) - target, slopes

    def _parameters(self, points: Array, slopes: bool) -> SimpleNamespace:
        values = {}
        for at, name in enumerate(self.free):
            value = Dual(points[:, at, None], {at: 1.0} if slopes else None)
            values[name] = value.exp() if self._is_log[at] else value
        return SimpleNamespace(**values, **self._fixed)

    def _cost(self, errors: Array, weights: Array) -> Array:
        size = np.abs(errors)
        inner = np.minimum(size, self._huber)
        costs: Array = (weights * inner * (size - inner / 2)).sum(1)
        return costs
