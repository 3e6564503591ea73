"""A fitted law, with intervals that allow for how wrong such a fit was about the largest runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...schemas.results import Metric
from ..arrays import Array
from .fitting import Fitter
from .laws import Sizes

_Z = 1.96  # for 95% intervals
_MAX_EXPONENT = 700  # `exp` overflows a little above this
_PREDICTIONS_AT_ONCE = 1024  # each is made for every resample
_BACKTESTS = 4
_HELD_OUT_SHARE = 0.08  # of the runs, which each further backtest holds out
_MIN_DISTANCE = (
    0.5  # doublings; a nearer run's error is mostly noise, and would inflate the error per doubling
)
# A few backtests can be lucky, so they are pooled with a prior. It is an error of this share of the fall that
# a doubling brings.
_PRIOR_ERROR_MANY_RUNS = 0.25
_PRIOR_ERROR_FEW_RUNS = 0.68


class Backtest(NamedTuple):
    """A run as predicted by a fit that saw only smaller ones."""

    fitted_runs: int
    error: float  # as a share of the true loss
    distance: float  # doublings past those smaller runs


@dataclass(frozen=True)
class Band:
    value: Array
    low: Array
    high: Array

    def metric(self, index: int) -> Metric:
        return Metric(float(self.value[index]), float(self.low[index]), float(self.high[index]))


class Forecast:
    def __init__(self, fitter: Fitter, sizes: Sizes, loss: Array, resamples: int, seed: int) -> None:
        self._fitter = fitter
        self._sizes = sizes
        self._loss = loss
        count = len(loss)

        # The first fit sees every run. The others are for the backtests.
        masks = np.array([np.ones(count, bool), *self._backtest_masks()])
        points = self._best_fits(masks)
        errors = fitter.log_loss(points, sizes) - np.log(loss)
        self._point = points[:1]
        self.rmsd = float(np.sqrt(np.mean(errors[0] ** 2)))
        self.backtests = list(self._backtests(masks[1:], errors[1:]))

        freedom = self._degrees_of_freedom = count - len(fitter.free)
        self._noise = self.rmsd * np.sqrt(count / freedom)
        # Student's t over `_Z`, to within 3% from two degrees of freedom on.
        self._t_factor = 1 + 1.21 / freedom + 2.4 / freedom**2

        # A bootstrap resample is a weight for each run.
        weights = np.random.default_rng(seed).multinomial(count, [1 / count] * count, resamples)
        self._bootstrap, _ = fitter.solve(
            self._point.repeat(resamples, 0), weights.astype(float), sizes, loss
        )

    def coefficients(self) -> dict[str, float]:
        return {name: float(values[0]) for name, values in self._fitter.coefficients(self._point).items()}

    def standard_errors(self) -> dict[str, float]:
        values = self._fitter.coefficients(self._bootstrap)
        return {name: float(values[name].std()) for name in self._fitter.free}

    def log_loss(self, sizes: Sizes) -> Array:
        log_loss: Array = self._fitter.log_loss(self._point, sizes)[0]
        return log_loss

    def predict(self, sizes: Sizes) -> Band:
        """Return the loss of new runs, with 95% prediction intervals."""
        centre = self.log_loss(sizes)
        chunks = np.array_split(np.arange(len(centre)), 1 + len(centre) // _PREDICTIONS_AT_ONCE)
        bootstrap_error = np.concatenate(
            [_robust_std(self._fitter.log_loss(self._bootstrap, sizes.take(chunk))) for chunk in chunks]
        )
        # The backtests' errors include what the bootstrap shows, so only the larger of the two counts.
        fit_error = np.maximum(bootstrap_error, self._error_per_doubling * self._distance(sizes))
        half_width = _Z * np.hypot(self._t_factor * self._noise, fit_error)
        high = np.exp(np.minimum(centre + half_width, _MAX_EXPONENT))
        return Band(np.exp(centre), np.exp(centre - half_width), high)

    def gain(self) -> Metric:
        """Return the share by which twice the data would lower the largest run's loss."""
        fall = max(self._fall(self._point)[0], 1e-12)
        noise_margin = _Z * (min(self._t_factor, 2) * self._noise / np.sqrt(len(self._loss)))
        fit_margin = _Z * max(float(_robust_std(self._fall(self._bootstrap))), self._error_per_doubling)
        # A law of the wrong shape misjudges the size of a fall, but only noise casts doubt on its sign.
        low = min(fall - noise_margin, fall * np.exp(-fit_margin / fall))
        high = fall + max(noise_margin, fit_margin)
        return Metric(_as_share(fall), _as_share(low), _as_share(high))

    def best_past_gain(self) -> float:
        """Return the most that a doubling of the data has brought within the runs."""
        doublings = np.log2(self.largest_run().data[0] / self._sizes.data.min())
        starts = np.linspace(min(1, doublings), doublings, 12)
        return _as_share(max(self._fall(self._point, doublings_back)[0] for doublings_back in starts))

    def largest_run(self) -> Sizes:
        return self._sizes.take(np.argsort(self._log_compute(self._sizes), kind="stable")[-1:])

    def _best_fits(self, masks: Array) -> Array:
        """Fit the runs of each mask from every starting point, and return the best fit of each mask."""
        starts = self._fitter.starts(self._sizes, self._loss)
        weights = masks.repeat(len(starts), 0).astype(float)
        points, costs = self._fitter.solve(np.tile(starts, (len(masks), 1)), weights, self._sizes, self._loss)
        best_starts = costs.reshape(len(masks), len(starts)).argmin(1)
        best: Array = points[len(starts) * np.arange(len(masks)) + best_starts]
        return best

    def _backtest_masks(self) -> list[Array]:
        """Return the runs that each backtest is fitted on. Each holds out more of the largest ones."""
        compute = self._log_compute(self._sizes)
        step = max(1, round(_HELD_OUT_SHARE * len(compute)))
        masks = []
        mask = np.ones(len(compute), bool)
        for _ in range(_BACKTESTS):
            smallest_held_out = np.sort(compute[mask])[-min(step, int(mask.sum()))]
            mask = compute < smallest_held_out - 1e-9
            distinct_sizes = np.unique(np.array(self._sizes)[:, mask], axis=1).shape[1]
            if distinct_sizes < max(2, len(self._fitter.free)):
                break
            masks.append(mask)
        return masks

    def _backtests(self, masks: Array, log_errors: Array) -> Iterator[Backtest]:
        for mask, errors in zip(masks, log_errors, strict=True):
            distances = self._distance(self._sizes, mask)
            for run in np.flatnonzero(~mask):
                yield Backtest(int(mask.sum()), np.expm1(errors[run]), distances[run])

    def _fall(self, points: Array, doublings_back: float = 0) -> Array:
        """Return the fall in log loss over one doubling, which starts this far below the largest run."""
        pair = self.largest_run().scale_data(2.0 ** np.array([-doublings_back, 1 - doublings_back]))
        return -np.diff(self._fitter.log_loss(points, pair))[:, 0]

    @cached_property
    def _error_per_doubling(self) -> float:
        """The error that each doubling past the runs adds. A backtest on fewer runs counts for less."""
        freedom = self._degrees_of_freedom
        prior_share = _PRIOR_ERROR_MANY_RUNS + (_PRIOR_ERROR_FEW_RUNS - _PRIOR_ERROR_MANY_RUNS) / np.sqrt(
            freedom
        )
        recent_fall = max(self._fall(self._point, doublings_back)[0] for doublings_back in (0, 1, 2))
        estimates = [prior_share * recent_fall]
        weights = [1.0]
        for fitted_runs, tests in groupby(self.backtests, lambda test: test.fitted_runs):
            errors, distances = np.array(
                [(test.error, max(test.distance, _MIN_DISTANCE)) for test in tests]
            ).T
            variance_above_noise = (np.log1p(errors) ** 2 - self._noise**2).sum()
            estimates.append(np.sqrt(max(0, variance_above_noise / (distances**2).sum())))
            weights.append(((fitted_runs - len(self._fitter.free) + 1) / (freedom + 1)) ** 2)
        return float(np.sqrt(np.average(np.square(estimates), weights=weights)))

    def _distance(self, sizes: Sizes, fitted: Array | slice = slice(None)) -> Array:
        """Return how many doublings each size lies outside the fitted runs, on its farthest axis."""
        axes = self._log_axes(sizes)
        fitted_axes = self._log_axes(self._sizes)[:, fitted]
        above = axes - fitted_axes.max(1, keepdims=True)
        below = fitted_axes.min(1, keepdims=True) - axes
        distance: Array = np.maximum(np.maximum(above, below).max(0), 0)
        return distance

    def _log_axes(self, sizes: Sizes) -> Array:
        return np.array([self._log_compute(sizes), np.log2(sizes.data), self._log_params(sizes)])

    def _log_compute(self, sizes: Sizes) -> Array:
        return np.asarray(np.log2(sizes.data) + self._log_params(sizes))

    def _log_params(self, sizes: Sizes) -> Array:
        return np.log2(sizes.params) if self._fitter.law.uses_params else np.zeros(len(sizes.params))


def _as_share(log_fall: float) -> float:
    return float(-np.expm1(-log_fall))


def _robust_std(values: Array) -> Array:
    """Return half the range of the middle 68%: a standard error that a few wild resamples cannot sway."""
    low, high = np.quantile(np.nan_to_num(values), [0.1587, 0.8413], axis=0)
    half_range: Array = (high - low) / 2
    return half_range
