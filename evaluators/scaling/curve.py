"""One table of runs: the law that it supports, and what the fit says about more data."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from ...schemas.errors import InputError
from ...schemas.numbers import short
from ...schemas.results import Metric
from ...schemas.settings.data import FitSettings
from ..arrays import Array
from .fitting import Family
from .forecast import Forecast
from .laws import LAWS, Law, Sizes
from .runs import Runs

_FARTHEST = 20  # doublings of the data within which a target is looked for
_LEVELLED = 3  # a plateau's gain is at least this many times below the curve's best


class Curve:
    def __init__(
        self, given: Runs, settings: FitSettings, seed: int, name: str, may_bend: bool = False
    ) -> None:
        """Fine-tuning curves, and those that `may_bend`, often start flat."""
        self.runs = runs = given.take(np.flatnonzero(given.sizes.data))
        self._settings, self._left_out = settings, len(given.rows) - len(runs.rows)
        self.law = _supported(runs, settings.fix, may_bend) if settings.law == "auto" else LAWS[settings.law]
        _check(self.law, runs, settings.fix, name)
        family = Family(self.law, settings.fix, settings.huber)
        self.forecast = Forecast(family, runs.sizes, runs.loss, settings.resamples, seed)
        self.gain = self.forecast.gain()

    @property
    def verdict(self) -> str:
        """A curve can be flat because it has not begun to fall, so a plateau needs a fall behind it."""
        gain, least = self.gain, self._settings.min_gain
        past = self.forecast.past_gain()
        if gain.high < least:
            return "saturated" if past >= max(2 * least, _LEVELLED * gain.high) else "too_early"
        is_worthwhile = gain.value >= least or (gain.value >= least / 2 and past >= 2 * least)
        return "more_data_helps" if is_worthwhile and gain.low > 0 else "too_early"

    def metrics(self) -> dict[str, Metric]:
        return {
            "gain_from_doubling": self.gain,
            "loss_after_doubling": self.forecast.predict(self.forecast.largest().times(np.array([2.0]))).at(
                0
            ),
        }

    def details(self, budget: float | None) -> dict[str, Any]:
        forecast, tests = self.forecast, self.forecast.backtests
        found = {
            "law": self.law.name,
            "fit": forecast.coefficients(),
            "standard_errors": forecast.standard_errors(),
            "rmsd": forecast.rmsd,
            "verdict": self.verdict,
            "backtest": {
                "predictions": len(tests),
                "mean_error": float(np.mean([abs(test.error) for test in tests])) if tests else None,
                "largest_error": max((abs(float(test.error)) for test in tests), default=None),
            },
            "curve": self._drawn(),
        }
        if self._settings.target:
            found["target"] = self._needed(self._settings.target)
        return found | ({"optimal": self._optimal(budget)} if budget else {})

    def notes(self, details: dict[str, Any]) -> list[str]:
        unit, gain, test = self.runs.unit, self.gain, details["backtest"]
        fit = ", ".join(f"{name} = {value:.4g}" for name, value in details["fit"].items())
        effect = (
            f"going from {short(self.forecast.largest().data[0])} {unit} to twice that should lower the loss "
            f"by {gain.value:.1%} ({gain.low:.1%} to {gain.high:.1%})"
        )
        lines = [
            {
                "more_data_helps": f"More data helps: {effect}.",
                "saturated": f"Saturated: the curve has levelled off, and {effect}.",
                "too_early": f"Too early to tell: {effect}, and a flat curve may yet fall. Add larger runs.",
            }[self.verdict],
            f"The {self.law.name} law, L = {self.law.written}, with {fit}.",
            f"Fitted on smaller runs, it missed the largest by {test['mean_error']:.1%} on average, and by "
            f"{test['largest_error']:.1%} at most."
            if test["predictions"]
            else "There are too few sizes to test the fit on the largest runs.",
        ]
        if target := details.get("target"):
            need, low, high = (short(target[k]) if target[k] else "never" for k in ("data", "low", "high"))
            said = f"needs about {need} {unit} ({low} to {high})" if target["data"] else "is out of reach"
            lines.append(f"A loss of {target['loss']:g} {said} at this model size.")
        if best := details.get("optimal"):
            lines.append(
                f"{best['flops']:.3g} FLOPs are best spent on {short(best['params'])} parameters and "
                f"{short(best['tokens'])} tokens, for a loss of {best['loss']['value']:.4g}."
            )
        if self._left_out:
            lines.append(f"{self._left_out} row(s) with 0 {unit} are left out of the fit.")
        return lines + _doubts(self.runs)

    def _drawn(self) -> dict[str, Any]:
        """The runs, and the largest run's model from the least data to eight times its own."""
        edge, sizes = self.forecast.largest(), self.runs.sizes
        along = edge.times(
            np.geomspace(sizes.data.min(), max(sizes.data.max(), 8 * edge.data[0]), 40) / edge.data
        )
        band = self.forecast.predict(along)
        columns = {"data": along.data, **vars(band), "run_data": sizes.data, "run_loss": self.runs.loss}
        columns |= {"run_params": sizes.params} if self.law.uses_params else {}
        return {"unit": self.runs.unit, "params": float(edge.params[0]) if self.law.uses_params else None} | {
            name: [float(f"{value:.5g}") for value in values] for name, values in columns.items()
        }

    def _needed(self, loss: float) -> dict[str, float | None]:
        edge = self.forecast.largest()
        least = np.log2(self.runs.sizes.data.min() / edge.data[0])
        along = edge.times(2 ** np.linspace(least, _FARTHEST, 1000))
        band = self.forecast.predict(along)

        def crossing(losses: Array) -> float | None:
            lowest = np.minimum.accumulate(losses)
            if lowest[-1] > loss:
                return None
            end = int(np.argmax(lowest <= loss)) + 1
            return float(np.exp(np.interp(-loss, -lowest[:end], np.log(along.data[:end]))))

        return {
            "loss": loss,
            "data": crossing(band.value),
            "low": crossing(band.low),
            "high": crossing(band.high),
        }

    def _optimal(self, flops: float) -> dict[str, Any]:
        if self.law.name not in ("chinchilla", "kaplan", "muennighoff") or self.runs.unit != "tokens":
            raise InputError("--budget needs runs in `tokens`, and the chinchilla, kaplan or muennighoff law")
        unique = self.forecast.largest().unique if self.law.name == "muennighoff" else np.inf

        def spending(log_params: Array) -> Sizes:
            tokens = flops / 6 / np.exp(log_params)
            return Sizes(np.exp(log_params), tokens, np.minimum(tokens, unique))

        point, log_loss = self.forecast.point, self.forecast.family.log_loss
        best = spending(_lowest(lambda at: log_loss(point, spending(at))[0], 0, np.log(flops / 6)))
        loss = asdict(self.forecast.predict(best).at(0))
        return {"flops": flops, "params": float(best.params[0]), "tokens": float(best.data[0]), "loss": loss}


def _lowest(function: Callable[[Array], Array], low: float, high: float) -> Array:
    for _ in range(4):
        grid = np.linspace(low, high, 101)
        at = int(np.nanargmin(function(grid)))
        low, high = grid[max(0, at - 1)], grid[min(100, at + 1)]
    return grid[at : at + 1]


def _distinct(sizes: Sizes) -> int:
    return len(set(zip(*sizes, strict=True)))


def _supported(runs: Runs, fixed: dict[str, float], may_bend: bool) -> Law:
    sizes = runs.sizes
    if len(set(sizes.params)) < 2:
        can_bend = _distinct(sizes) > 4 and (may_bend or runs.unit == "examples" or "Dl" in fixed)
        return LAWS["rectified" if can_bend else "power"]
    if (sizes.unique < sizes.data).any():
        return LAWS["muennighoff"]
    if runs.unit == "examples":
        return LAWS["multiplicative"]
    return LAWS["chinchilla" if len(set(sizes.params)) > 2 or fixed else "kaplan"]


def _check(law: Law, runs: Runs, fixed: dict[str, float], name: str) -> None:
    def refuse(cause: str) -> InputError:
        return InputError(f"{name}: the {law.name} law {cause}")

    if unknown := sorted(fixed.keys() - set(law.parameters)):
        raise refuse(f"has no {unknown[0]} to --fix, only {', '.join(law.parameters)}")
    if zero := [key for key, value in fixed.items() if not value and key not in ("E", "Dl")]:
        raise refuse(f"needs {zero[0]} above 0")
    sizes, free = runs.sizes, len(law.parameters) - len(fixed)
    models = len(set(sizes.params))
    if _distinct(sizes) <= free or not runs.rows:
        raise refuse(
            f"has {free} coefficients to fit, so it needs at least {free + 1} runs of different sizes, "
            f"and there are only {_distinct(sizes)}. Add runs, or --fix some coefficients."
        )
    if not law.uses_params and models > 1:
        raise refuse(
            f"is for one model size, and the runs have {models}. Pass --by params, or another --law."
        )
    least = 3 if {"E", "A", "B", "alpha"} <= set(law.parameters) - fixed.keys() else 2
    if law.uses_params and models < least and not {"alpha", "alpha_N"} & fixed.keys():
        raise refuse(f"needs at least {least} values of `params`, and the runs have {models}")
    if len(set(sizes.data)) < 2:
        raise refuse(f"needs runs on different numbers of {runs.unit}")
    if law.name == "muennighoff" and not (sizes.unique < sizes.data).any():
        raise refuse("needs runs that repeat their data: `unique_tokens` below `tokens`, or `epochs` above 1")


def _doubts(runs: Runs) -> list[str]:
    """What no law here can follow."""
    alike: dict[tuple[float, float], list[tuple[float, float]]] = {}
    for params, data, unique, loss in zip(*runs.sizes, runs.loss, strict=True):
        alike.setdefault((params, unique), []).append((data, loss))
    rising = mixed = 0
    for own in map(sorted, alike.values()):
        losses = [loss for _, loss in own]
        rising += own[0][0] < own[-1][0] and losses[-1] > 1.02 * min(losses)
        mixed += own[0][0] == own[-1][0] and losses[-1] > 1.15 * losses[0]
    doubts = {
        f"In {rising} series, loss rises again after many epochs, which the law cannot show.": rising,
        "Runs of one size differ by over 15% in loss. If the table holds several curves, pass --by.": mixed,
    }
    return [doubt for doubt, count in doubts.items() if count]
