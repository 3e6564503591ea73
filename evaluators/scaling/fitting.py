"""Minimises the sum of Huber losses on log loss, for thousands of starts and resamples at once.

scipy's solvers take one problem a call, and on tables this small their time is all overhead.
"""

from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np

from ..arrays import Array
from .dual import Dual
from .laws import Law, Sizes

_MAX_STEPS = 300
_CELLS_AT_ONCE = 1 << 16  # points times runs; keeps a step's arrays in the processor's cache
_MIN_POINTS_AT_ONCE = 16
# These coefficients are fitted as they are. All others are fitted as their logarithms.
_LINEAR_BOUNDS = {
    "E": (0, np.inf),
    "alpha": (1e-4, 4),
    "beta": (1e-4, 4),
    "alpha_N": (5e-3, 4),
    "alpha_D": (5e-3, 4),
}
_LOG_BOUNDS = {"R_D": (-7, 12), "R_N": (-7, 12)}
_DEFAULT_LOG_BOUNDS = (-60, 300)
# As in Levenberg-Marquardt, damping shrinks after a step that lowers the cost and grows after any other.
_DAMPING_SHRINK = 0.35
_DAMPING_GROWTH = 6
_MIN_DAMPING = 1e-6
_LOW_DAMPING = 0.1  # above this, a step may be small only because it is damped
_RELATIVE_TOLERANCE = 1e-7
_ABSOLUTE_TOLERANCE = 1e-16


class Fitter:
    """Fits a law's free coefficients. A point is a row of their values, some as logarithms."""

    def __init__(self, law: Law, fixed: Mapping[str, float], huber: float) -> None:
        self.law = law
        self.free = [name for name in law.parameters if name not in fixed]
        self._fixed = {name: Dual(np.full((1, 1), value)) for name, value in fixed.items()}
        self._huber = huber
        self._is_log = np.array([name not in _LINEAR_BOUNDS for name in self.free], bool)
        bounds = [(_LINEAR_BOUNDS | _LOG_BOUNDS).get(name, _DEFAULT_LOG_BOUNDS) for name in self.free]
        self._low, self._high = np.array(bounds).reshape(-1, 2).T

    def starts(self, sizes: Sizes, loss: Array) -> Array:
        columns = [self.law.parameters.index(name) for name in self.free]
        values = np.array(list(self.law.starting_values(sizes, loss)))[:, columns]
        points: Array = np.where(self._is_log, np.log(values), values)
        return points.clip(self._low, self._high)

    def coefficients(self, points: Array) -> dict[str, Array]:
        """Return every coefficient's value at each point, the fixed ones too."""
        duals = vars(self._as_duals(points, with_derivatives=False))
        return {name: np.broadcast_to(duals[name].value[:, 0], len(points)) for name in self.law.parameters}

    @np.errstate(all="ignore")
    def log_loss(self, points: Array, sizes: Sizes) -> Array:
        """Return a row for each point, and a column for each run."""
        loss = self.law.formula(self._as_duals(points, with_derivatives=False), sizes).value
        return np.broadcast_to(np.log(loss), (len(points), len(sizes.data)))

    def solve(self, starts: Array, weights: Array, sizes: Sizes, loss: Array) -> tuple[Array, Array]:
        """Each start has its own weights for the runs. Return where each ends, and its cost there."""
        chunk_size = max(_MIN_POINTS_AT_ONCE, _CELLS_AT_ONCE // len(loss))
        points = starts.copy()
        costs = np.empty(len(points))
        for first in range(0, len(points), chunk_size):
            chunk = slice(first, first + chunk_size)
            costs[chunk] = self._descend(points[chunk], weights[chunk], sizes, np.log(loss))
        return points, costs

    @np.errstate(all="ignore")
    def _descend(self, points: Array, weights: Array, sizes: Sizes, target: Array) -> Array:
        """Move the points to their minima, in place, and return their costs."""
        residuals, jacobian = self._linearize(points, sizes, target)
        costs = self._cost(residuals, weights)
        damping = np.ones(len(points))
        # `residuals` and `jacobian` are kept for the points that still move.
        active = np.flatnonzero(np.isfinite(costs)) if self.free else np.zeros(0, int)
        residuals, jacobian = residuals[active], jacobian[active]
        for _ in range(_MAX_STEPS):
            if not len(active):
                break
            step, expected_fall = self._step(
                points[active], residuals, jacobian, weights[active], damping[active]
            )
            moved = np.clip(points[active] + step, self._low, self._high)
            new_residuals, new_jacobian = self._linearize(moved, sizes, target)
            new_costs = self._cost(new_residuals, weights[active])
            improved = (new_costs < costs[active]) & np.isfinite(new_jacobian.sum((1, 2)))
            is_flat = expected_fall < _RELATIVE_TOLERANCE * costs[active] + _ABSOLUTE_TOLERANCE
            converged = is_flat & ((damping[active] < _LOW_DAMPING) | ~improved)

            points[active[improved]] = moved[improved]
            costs[active[improved]] = new_costs[improved]
            new_residuals[~improved] = residuals[~improved]
            new_jacobian[~improved] = jacobian[~improved]
            damping_factor = np.where(improved, _DAMPING_SHRINK, _DAMPING_GROWTH)
            damping[active] = np.maximum(damping[active] * damping_factor, _MIN_DAMPING)
            active = active[~converged]
            residuals, jacobian = new_residuals[~converged], new_jacobian[~converged]
        return np.nan_to_num(costs, nan=np.inf)

    def _step(
        self, points: Array, residuals: Array, jacobian: Array, weights: Array, damping: Array
    ) -> tuple[Array, Array]:
        """Return each point's step, and the fall in cost that the gradient predicts for it.

        The step is Gauss-Newton's, damped towards reweighted least squares, which is safe but slow.
        """
        huber_weights = self._huber / np.maximum(np.abs(residuals), self._huber)
        # The Huber loss has no curvature in its linear part, so damping lends it some.
        curvature = weights * np.where(huber_weights == 1, 1, np.minimum(damping, 1)[:, None] * huber_weights)
        gradient = (jacobian @ (weights * huber_weights * residuals)[..., None])[..., 0]
        hessian = (jacobian * curvature[:, None]) @ jacobian.swapaxes(1, 2)
        is_at_bound = ((points <= self._low) & (gradient > 0)) | ((points >= self._high) & (gradient < 0))
        can_move = ~is_at_bound
        gradient = gradient * can_move
        hessian = hessian * can_move[:, :, None] * can_move[:, None]
        diagonal = np.einsum("bii->bi", hessian)  # a view
        scale = diagonal + 1e-4
        diagonal += (1e-4 * damping**2)[:, None] * scale + 1e-11 * scale  # the last term keeps it invertible
        step = -np.linalg.solve(hessian, gradient[..., None])[..., 0]
        return step, -(step * gradient).sum(1)

    def _linearize(self, points: Array, sizes: Sizes, target: Array) -> tuple[Array, Array]:
        """Return the residuals by point and run, and their Jacobian by point, coefficient and run."""
        loss = self.law.formula(self._as_duals(points, with_derivatives=True), sizes)
        jacobian = np.empty((len(points), len(self.free), len(target)))
        for column, derivative in loss.derivatives.items():
            np.divide(derivative, loss.value, out=jacobian[:, column])
        return np.broadcast_to(np.log(loss.value), (len(points), len(target))) - target, jacobian

    def _as_duals(self, points: Array, with_derivatives: bool) -> SimpleNamespace:
        duals = {}
        for column, name in enumerate(self.free):
            dual = Dual(points[:, column, None], {column: 1.0} if with_derivatives else None)
            duals[name] = dual.exp() if self._is_log[column] else dual
        return SimpleNamespace(**duals, **self._fixed)

    def _cost(self, residuals: Array, weights: Array) -> Array:
        """Return each point's weighted sum of Huber losses."""
        magnitudes = np.abs(residuals)
        clipped = np.minimum(magnitudes, self._huber)
        costs: Array = (weights * clipped * (magnitudes - clipped / 2)).sum(1)
        return costs
