"""`scaling`: fit a law to a table of runs."""

from itertools import islice
from pathlib import Path
from typing import Any

from ..evaluators.metrics.statistics import average
from ..evaluators.scaling.curve import Curve, FitOptions
from ..evaluators.scaling.runs import HEADER_FIELDS, MAX_RUNS, Runs, find_column, group_rows, read_runs
from ..schemas.errors import InputError
from ..schemas.results import Result, Scores
from ..schemas.settings.data import FitSettings, ScalingSettings
from ..storage import items
from ..storage.reader import rows_from
from . import results

_COLUMNS = ("predicted", "low", "high")
_SAME_SIZE = 0.01  # parameter counts this close are one model size, rounded differently


def run(settings: ScalingSettings) -> Result:
    runs_path = table_path(settings.runs)
    predict_path = table_path(settings.predict)
    items.check_target(settings.items, runs_path, predict_path)
    results.check_plot(settings.plot)
    runs = read_table(settings.runs, settings.encoding, settings.limit)
    if settings.predict is None:
        targets = runs
    else:
        targets = read_table(settings.predict, settings.encoding, unit=runs.unit)

    # Without --by there is one group, whose name is "".
    options = fit_options(settings)
    curves = {
        name: Curve(runs.take(indices), options, settings.seed, name or str(runs_path or "The runs"))
        for name, indices in group_rows(runs.rows, settings.by).items()
    }
    lines = _predictions(curves, targets, group_rows(targets.rows, settings.by))
    details = {name: curve.details(settings.budget) for name, curve in curves.items()}

    groups = {}
    notes = []
    if settings.by:
        for name, curve in curves.items():
            groups[name] = Scores(curve.metrics(), len(curve.runs.rows), details=details[name])
            notes += [f"{name}: {note}" for note in curve.notes(details[name])]
        metrics = {"gain_from_doubling": average([curve.gain for curve in curves.values()])}
        verdicts = {group["verdict"] for group in details.values()}
        overall = {"verdict": verdicts.pop() if len(verdicts) == 1 else None}
    else:
        metrics = curves[""].metrics()
        overall = details[""]
        notes = curves[""].notes(overall)
    if settings.predict is not None and settings.items is None:
        notes += [
            f"{row.place}: a loss of {line['predicted']:.4g} ({line['low']:.4g} to {line['high']:.4g})"
            for row, line in zip(targets.rows, lines, strict=True)
        ]

    recorded = {"runs": runs_path, "predict": predict_path, "by": list(settings.by), "limit": settings.limit}
    recorded |= {"seed": settings.seed, **vars(options)}
    result = Result(
        metrics,
        sum(len(curve.runs.rows) for curve in curves.values()),
        settings=recorded,
        groups=groups,
        details=overall,
        notes=notes,
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    result = results.save("scaling", result, [repr(row.value) for row in runs.rows + targets.rows])
    results.plot(settings.plot, "scaling", {name: group["curve"] for name, group in details.items()})
    return result


def table_path(table: object) -> str | Path | None:
    """Return None for a table that was passed as rows in memory."""
    return table if isinstance(table, (str, Path)) else None


def read_table(source: Any, encoding: str, limit: int | None = None, unit: str | None = None) -> Runs:
    max_rows = MAX_RUNS + 1  # one too many, so that `read_runs` sees a table that is too long
    if limit:
        max_rows = min(limit, max_rows)
    rows = list(islice(rows_from(source, encoding, HEADER_FIELDS), max_rows))
    if not rows:
        raise InputError("The table has no runs")
    return read_runs(rows, unit)


def fit_options(settings: FitSettings) -> FitOptions:
    return FitOptions(
        settings.law, settings.target, settings.min_gain, settings.fix, settings.huber, settings.resamples
    )


def _predictions(
    curves: dict[str, Curve], targets: Runs, groups: dict[str, list[int]]
) -> list[dict[str, Any]]:
    """Return each target's row with its predicted loss. One with no data gets none."""
    lines = [row.value | dict.fromkeys(_COLUMNS) for row in targets.rows]
    for name, group_indices in groups.items():
        indices = [index for index in group_indices if targets.sizes.data[index]]
        group = targets.take(indices)
        if name not in curves:
            raise group.rows[0].error(f"there are no runs of the group {name!r} to predict this one from")
        _check_can_predict(curves[name], group)
        band = curves[name].forecast.predict(group.sizes)
        for position, index in enumerate(indices):
            loss = band.metric(position)
            lines[index] |= {"predicted": loss.value, "low": loss.low, "high": loss.high}
    return lines


def _check_can_predict(curve: Curve, targets: Runs) -> None:
    has_params = find_column(targets.rows[0], "params")
    if curve.law.uses_params:
        if not has_params:
            raise targets.rows[0].lacks(f"`params` for the {curve.law.name} law")
    elif has_params and find_column(curve.runs.rows[0], "params"):
        for row, params in zip(targets.rows, targets.sizes.params, strict=True):
            if abs(params / curve.runs.sizes.params[0] - 1) > _SAME_SIZE:
                raise row.error("the runs have one model size, so they cannot predict another")
