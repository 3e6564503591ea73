"""A law fitted to one table of runs, and what it says about more data."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...schemas.errors import InputError
from ...schemas.numbers import short
from ...schemas.results import Metric
from ..arrays import Array
from .fitting import Fitter
from .forecast import Forecast
from .law_choice import check_law, choose_law, warnings_about
from .laws import FLOPS_PER_PARAM_AND_TOKEN, LAWS, Sizes
from .runs import Runs

_MAX_DOUBLINGS = 20  # of the data, within which a target loss is looked for
_TARGET_POINTS = 1000
_PLATEAU_RATIO = 3  # a plateau's gain is at least this many times below the curve's best
_PLOT_POINTS = 40
_PLOT_EXTENT = 8  # times the largest run's data
# The search for a minimum refines a grid around its best point.
_GRID_POINTS = 101
_GRID_ROUNDS = 4


@dataclass(frozen=True)
class FitOptions:
    """A result records these under the same names."""

    law: str  # a name in `LAWS`, or auto
    target: float | None  # a loss, for which to say how much data it needs
    min_gain: float  # the least fall in loss that is worth twice the data
    fix: dict[str, float]  # coefficients that are not fitted
    huber: float
    resamples: int


class Curve:
    def __init__(
        self, table: Runs, options: FitOptions, seed: int, name: str, may_start_flat: bool = False
    ) -> None:
        """Runs on no data are left out. `name` stands for the table in errors."""
        runs = self.runs = table.take(np.flatnonzero(table.sizes.data))
        self._left_out = len(table.rows) - len(runs.rows)
        self._options = options
        self.law = (
            choose_law(runs, options.fix, may_start_flat) if options.law == "auto" else LAWS[options.law]
        )
        check_law(self.law, runs, options.fix, name)
        fitter = Fitter(self.law, options.fix, options.huber)
        self.forecast = Forecast(fitter, runs.sizes, runs.loss, options.resamples, seed)
        self.gain = self.forecast.gain()

    @property
    def verdict(self) -> str:
        gain = self.gain
        min_gain = self._options.min_gain
        past_gain = self.forecast.best_past_gain()
        has_fallen = past_gain >= 2 * min_gain
        if gain.high < min_gain:
            # A curve can be flat because it has not begun to fall, so a plateau needs a fall behind it.
            is_plateau = has_fallen and past_gain >= _PLATEAU_RATIO * gain.high
            return "saturated" if is_plateau else "too_early"
        is_worthwhile = gain.value >= min_gain or (has_fallen and gain.value >= min_gain / 2)
        return "more_data_helps" if is_worthwhile and gain.low > 0 else "too_early"

    def metrics(self) -> dict[str, Metric]:
        doubled = self.forecast.largest_run().scale_data(np.array([2.0]))
        return {
            "gain_from_doubling": self.gain,
            "loss_after_doubling": self.forecast.predict(doubled).metric(0),
        }

    def details(self, budget: float | None) -> dict[str, Any]:
        """With a `budget` in FLOPs, also say how it is best spent."""
        forecast = self.forecast
        errors = [abs(float(backtest.error)) for backtest in forecast.backtests]
        details = {
            "law": self.law.name,
            "fit": forecast.coefficients(),
            "standard_errors": forecast.standard_errors(),
            "rmsd": forecast.rmsd,
            "verdict": self.verdict,
            "backtest": {
                "predictions": len(errors),
                "mean_error": float(np.mean(errors)) if errors else None,
                "largest_error": max(errors, default=None),
            },
            "curve": self._plot_data(),
        }
        if self._options.target:
            details["target"] = self._data_needed(self._options.target)
        if budget:
            details["optimal"] = self._compute_optimal(budget)
        return details

    def notes(self, details: dict[str, Any]) -> list[str]:
        unit = self.runs.unit
        fit = ", ".join(f"{name} = {value:.4g}" for name, value in details["fit"].items())
        notes = [self._verdict_note(), f"The {self.law.name} law, L = {self.law.equation}, with {fit}."]
        backtest = details["backtest"]
        if backtest["predictions"]:
            notes.append(
                f"Fitted on smaller runs, it missed the largest by {backtest['mean_error']:.1%} on average, "
                f"and by {backtest['largest_error']:.1%} at most."
            )
        else:
            notes.append("There are too few sizes to test the fit on the largest runs.")
        if target := details.get("target"):
            data, low, high = (
                short(target[key]) if target[key] else "never" for key in ("data", "low", "high")
            )
            outlook = f"needs about {data} {unit} ({low} to {high})" if target["data"] else "is out of reach"
            notes.append(f"A loss of {target['loss']:g} {outlook} at this model size.")
        if optimal := details.get("optimal"):
            notes.append(
                f"{optimal['flops']:.3g} FLOPs are best spent on {short(optimal['params'])} parameters and "
                f"{short(optimal['tokens'])} tokens, for a loss of {optimal['loss']['value']:.4g}."
            )
        if self._left_out:
            notes.append(f"{self._left_out} row(s) with 0 {unit} are left out of the fit.")
        return [*notes, *warnings_about(self.runs)]

    def _verdict_note(self) -> str:
        gain = self.gain
        effect = (
            f"going from {short(self.forecast.largest_run().data[0])} {self.runs.unit} to twice that should "
            f"lower the loss by {gain.value:.1%} ({gain.low:.1%} to {gain.high:.1%})"
        )
        return {
            "more_data_helps": f"More data helps: {effect}.",
            "saturated": f"Saturated: the curve has levelled off, and {effect}.",
            "too_early": f"Too early to tell: {effect}, and a flat curve may yet fall. Add larger runs.",
        }[self.verdict]

    def _plot_data(self) -> dict[str, Any]:
        """Return the runs, and the predicted curve of the largest run's model."""
        largest = self.forecast.largest_run()
        sizes = self.runs.sizes
        end = max(sizes.data.max(), _PLOT_EXTENT * largest.data[0])
        grid = largest.scale_data(np.geomspace(sizes.data.min(), end, _PLOT_POINTS) / largest.data)
        band = self.forecast.predict(grid)
        columns = {"data": grid.data, **vars(band), "run_data": sizes.data, "run_loss": self.runs.loss}
        plot: dict[str, Any] = {"unit": self.runs.unit, "params": None}
        if self.law.uses_params:
            plot["params"] = float(largest.params[0])
            columns["run_params"] = sizes.params
        return plot | {name: [float(f"{value:.5g}") for value in values] for name, values in columns.items()}

    def _data_needed(self, loss: float) -> dict[str, float | None]:
        """Return the data with which the largest run's model reaches this loss. None means never."""
        largest = self.forecast.largest_run()
        min_doublings = np.log2(self.runs.sizes.data.min() / largest.data[0])
        grid = largest.scale_data(2 ** np.linspace(min_doublings, _MAX_DOUBLINGS, _TARGET_POINTS))
        band = self.forecast.predict(grid)

        def crossing(losses: Array) -> float | None:
            lowest = np.minimum.accumulate(losses)
            if lowest[-1] > loss:
                return None
            end = int(np.argmax(lowest <= loss)) + 1
            return float(np.exp(np.interp(-loss, -lowest[:end], np.log(grid.data[:end]))))

        return {
            "loss": loss,
            "data": crossing(band.value),
            "low": crossing(band.low),
            "high": crossing(band.high),
        }

    def _compute_optimal(self, flops: float) -> dict[str, Any]:
        if self.law.name not in ("chinchilla", "kaplan", "muennighoff") or self.runs.unit != "tokens":
            raise InputError("--budget needs runs in `tokens`, and the chinchilla, kaplan or muennighoff law")
        forecast = self.forecast
        unique_tokens = forecast.largest_run().unique if self.law.name == "muennighoff" else np.inf
        params_times_tokens = flops / FLOPS_PER_PARAM_AND_TOKEN

        def sizes_for(log_params: Array) -> Sizes:
            params = np.exp(log_params)
            tokens = params_times_tokens / params
            return Sizes(params, tokens, np.minimum(tokens, unique_tokens))

        def log_loss(log_params: Array) -> Array:
            return forecast.log_loss(sizes_for(log_params))

        best = sizes_for(_minimize(log_loss, 0, np.log(params_times_tokens)))
        loss = asdict(forecast.predict(best).metric(0))
        return {"flops": flops, "params": float(best.params[0]), "tokens": float(best.data[0]), "loss": loss}


def _minimize(function: Callable[[Array], Array], low: float, high: float) -> Array:
    """Return where the function is lowest, as an array of one element."""
    for _ in range(_GRID_ROUNDS):
        grid = np.linspace(low, high, _GRID_POINTS)
        best = int(np.nanargmin(function(grid)))
        low = grid[max(0, best - 1)]
        high = grid[min(_GRID_POINTS - 1, best + 1)]
    return grid[best : best + 1]
