"""A fitted law, with intervals that allow for how wrong such a fit was about the largest runs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...schemas.results import Metric
from ..arrays import Array
from .fitting import Family
from .laws import Sizes

_Z = 1.96
_BACKTESTS = 4
_HELD_SHARE = 0.08  # of the runs, that each further backtest holds out
# Few backtests can be lucky, so they are pooled with an imagined one. It misses this share of the fall that
# a doubling brings: the first figure with many runs, and the second with barely enough.
_USUAL_MISS, _WORST_MISS = 0.25, 0.68


class Backtest(NamedTuple):
    """A run as predicted by a fit that saw only smaller ones."""

    fitted_on: int
    error: float  # as a share of the true loss
    reach: float  # doublings past those smaller runs


@dataclass(frozen=True)
class Band:
    value: Array
    low: Array
    high: Array

    def at(self, place: int) -> Metric:
        return Metric(float(self.value[place]), float(self.low[place]), float(self.high[place]))


class Forecast:
    def __init__(self, family: Family, sizes: Sizes, loss: Array, resamples: int, seed: int) -> None:
        self.family, self.sizes, self.loss = family, sizes, loss
        seen = np.array([np.ones(len(loss), bool), *self._smaller_runs()])
        starts = family.starts(sizes, loss)
        points, costs = family.solve(
            np.tile(starts, (len(seen), 1)), seen.repeat(len(starts), 0).astype(float), sizes, loss
        )
        best = points[costs.reshape(len(seen), -1).argmin(1) + len(starts) * np.arange(len(seen))]
        self.point = best[:1]
        errors = family.log_loss(best, sizes) - np.log(loss)
        self.rmsd = float(np.sqrt(np.mean(errors[0] ** 2)))
        spare = self._spare = len(loss) - len(family.free)
        self.noise = self.rmsd * np.sqrt(len(loss) / spare)
        # Student's t, to within 3% from two spare runs on.
        self._widening = 1 + 1.21 / spare + 2.4 / spare**2
        self.backtests = [
            Backtest(int(own.sum()), np.expm1(error[row]), reach[row])
            for own, error in zip(seen[1:], errors[1:], strict=True)
            for reach in [self._reach(sizes, own)]
            for row in np.flatnonzero(~own)
        ]
        draws = np.random.default_rng(seed).multinomial(len(loss), [1 / len(loss)] * len(loss), resamples)
        self._resampled, _ = family.solve(self.point.repeat(resamples, 0), draws.astype(float), sizes, loss)

    def coefficients(self) -> dict[str, float]:
        return {name: float(value[0]) for name, value in self.family.named(self.point).items()}

    def standard_errors(self) -> dict[str, float]:
        values = self.family.named(self._resampled)
        return {name: float(values[name].std()) for name in self.family.free}

    def predict(self, sizes: Sizes) -> Band:
        """Return where the loss of a new run would be."""
        centre = self.family.log_loss(self.point, sizes)[0]
        spread = np.concatenate(
            [
                _spread(self.family.log_loss(self._resampled, sizes.take(some)))
                for some in np.array_split(np.arange(len(centre)), 1 + len(centre) // 1024)
            ]
        )
        # The backtests' errors include what resampling shows, so the larger of the two counts.
        half = _Z * np.hypot(
            self._widening * self.noise, np.maximum(spread, self._drift * self._reach(sizes))
        )
        return Band(np.exp(centre), np.exp(centre - half), np.exp(np.minimum(centre + half, 700)))

    def gain(self) -> Metric:
        """Return the share by which twice the data would lower the largest run's loss."""
        centre = max(self._fall(self.point)[0], 1e-12)
        scatter = min(self._widening, 2) * self.noise / np.sqrt(len(self.loss))
        doubt = _Z * max(float(_spread(self._fall(self._resampled))), self._drift)
        # A law of the wrong shape misjudges the size of a fall, but only scatter casts doubt on its sign.
        low = min(centre - _Z * scatter, centre * np.exp(-doubt / centre))
        high = centre + max(_Z * scatter, doubt)
        return Metric(*(float(-np.expm1(-fall)) for fall in (centre, low, high)))

    def past_gain(self) -> float:
        """Return the most that a doubling of the data has brought within the runs."""
        doublings = np.log2(self.largest().data[0] / self.sizes.data.min())
        falls = [self._fall(self.point, back)[0] for back in np.linspace(min(1, doublings), doublings, 12)]
        return float(-np.expm1(-max(falls)))

    def largest(self) -> Sizes:
        return self.sizes.take(np.argsort(self._scale(self.sizes), kind="stable")[-1:])

    def _fall(self, points: Array, back: float = 0) -> Array:
        """The fall in log loss over one doubling, which starts `back` doublings below the largest run."""
        pair = self.largest().times(2.0 ** np.array([-back, 1 - back]))
        return -np.diff(self.family.log_loss(points, pair))[:, 0]

    @cached_property
    def _drift(self) -> float:
        """The error that each doubling past the runs adds. A backtest on fewer runs counts for less."""
        miss = _USUAL_MISS + (_WORST_MISS - _USUAL_MISS) / np.sqrt(self._spare)
        drifts, weights = [miss * max(self._fall(self.point, back)[0] for back in (0, 1, 2))], [1.0]
        for fitted_on, tests in groupby(self.backtests, lambda test: test.fitted_on):
            errors, reaches = np.array([(test.error, max(test.reach, 0.5)) for test in tests]).T
            drifts.append(np.sqrt(max(0, (np.log1p(errors) ** 2 - self.noise**2).sum() / (reaches**2).sum())))
            weights.append(((fitted_on - len(self.family.free) + 1) / (self._spare + 1)) ** 2)
        return float(np.sqrt(np.average(np.square(drifts), weights=weights)))

    def _scale(self, sizes: Sizes) -> Array:
        return np.asarray(np.log2(sizes.data) + np.log2(sizes.params) * self.family.law.uses_params)

    def _reach(self, sizes: Sizes, seen: Array | slice = slice(None)) -> Array:
        """Doublings outside the fitted runs, in compute, data or parameters."""
        given, fitted = (
            np.array([self._scale(own), np.log2(own.data), np.log2(own.params) * self.family.law.uses_params])
            for own in (sizes, self.sizes)
        )
        outside = np.maximum(given.T - fitted[:, seen].max(1), fitted[:, seen].min(1) - given.T).T
        reach: Array = np.maximum(np.max(outside, 0), 0)
        return reach

    def _smaller_runs(self) -> list[Array]:
        """Each backtest holds out more of the largest runs than the one before."""
        scale, subsets = self._scale(self.sizes), []
        seen = np.ones(len(scale), bool)
        for _ in range(_BACKTESTS):
            held = min(max(1, round(_HELD_SHARE * len(scale))), int(seen.sum()))
            seen = scale < np.sort(scale[seen])[-held] - 1e-9
            if len(np.unique(np.array(self.sizes)[:, seen], axis=1).T) < max(2, len(self.family.free)):
                break
            subsets.append(seen)
        return subsets


def _spread(values: Array) -> Array:
    """Half the range of the middle 68%: a standard error that a few wild resamples cannot sway."""
    low, high = np.quantile(np.nan_to_num(values), [0.1587, 0.8413], axis=0)
    half: Array = (high - low) / 2
    return half
