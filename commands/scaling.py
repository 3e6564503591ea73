"""`scaling`: fit a law to a table of runs."""

from itertools import islice
from pathlib import Path
from typing import Any

from ..evaluators.metrics.statistics import average
from ..evaluators.scaling.curve import Curve
from ..evaluators.scaling.runs import HEADER_FIELDS, MOST_RUNS, Runs, column, group_names, read_runs
from ..schemas.errors import InputError
from ..schemas.results import Result, Scores
from ..schemas.settings.data import FitSettings, ScalingSettings
from ..storage import items
from ..storage.reader import given_rows
from . import results

PREDICTED = ("predicted", "low", "high")


def run(settings: ScalingSettings) -> Result:
    source, table = (
        given if isinstance(given, (str, Path)) else None for given in (settings.runs, settings.predict)
    )
    items.check_target(settings.items, source, table)
    results.check_plot(settings.plot)
    runs = read_table(settings.runs, settings.encoding, settings.limit)
    asked = (
        runs if settings.predict is None else read_table(settings.predict, settings.encoding, None, runs.unit)
    )
    curves = {
        name: Curve(runs.take(places), settings, settings.seed, name or str(source or "The runs"))
        for name, places in group_names(runs.rows, settings.by).items()
    }
    lines = predictions(curves, asked, group_names(asked.rows, settings.by))
    details = {name: curve.details(settings.budget) for name, curve in curves.items()}
    described = {"runs": source, "predict": table, "by": list(settings.by), "limit": settings.limit}
    described |= {"seed": settings.seed, **fit_settings(settings)}
    if settings.by:
        scores = {
            name: Scores(c.metrics(), len(c.runs.rows), details=details[name]) for name, c in curves.items()
        }
        verdicts = {own["verdict"] for own in details.values()}
        metrics = {"gain_from_doubling": average([curve.gain for curve in curves.values()])}
        overall: dict[str, Any] = {"verdict": verdicts.pop() if len(verdicts) == 1 else None}
        notes = [f"{name}: {line}" for name, curve in curves.items() for line in curve.notes(details[name])]
    else:
        scores, metrics, overall = {}, curves[""].metrics(), details[""]
        notes = curves[""].notes(overall)
    if settings.predict is not None and settings.items is None:
        notes += [
            "{}: a loss of {predicted:.4g} ({low:.4g} to {high:.4g})".format(
                row.place, **{k: line[k] for k in PREDICTED}
            )
            for row, line in zip(asked.rows, lines, strict=True)
        ]
    result = Result(
        metrics,
        sum(len(curve.runs.rows) for curve in curves.values()),
        settings=described,
        groups=scores,
        details=overall,
        notes=notes,
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: results.as_table(lines, PREDICTED),
    )
    results.write_items(settings.items, lines)
    result = results.keep("scaling", result, [repr(row.value) for row in runs.rows + asked.rows])
    results.plot(settings.plot, "scaling", {name: own["curve"] for name, own in details.items()})
    return result


def read_table(source: Any, encoding: str, limit: int | None = None, unit: str | None = None) -> Runs:
    rows = list(
        islice(given_rows(source, encoding, HEADER_FIELDS), min(limit or MOST_RUNS + 1, MOST_RUNS + 1))
    )
    if not rows:
        raise InputError("The table has no runs")
    return read_runs(rows, unit)


def fit_settings(settings: FitSettings) -> dict[str, Any]:
    return {
        name: getattr(settings, name) for name in ("law", "target", "min_gain", "fix", "huber", "resamples")
    }


def predictions(curves: dict[str, Curve], asked: Runs, groups: dict[str, list[int]]) -> list[dict[str, Any]]:
    lines = [row.value | dict.fromkeys(PREDICTED) for row in asked.rows]
    for name, places in groups.items():
        own = asked.take([at for at in places if asked.sizes.data[at]])
        if name not in curves:
            raise own.rows[0].error(f"there are no runs of the group {name!r} to predict this one from")
        law, fitted = curves[name].law, curves[name].runs
        has_params = column(own.rows[0], "params")
        if law.uses_params and not has_params:
            raise own.rows[0].lacks(f"`params` for the {law.name} law")
        if not law.uses_params and has_params and column(fitted.rows[0], "params"):
            for row, params in zip(own.rows, own.sizes.params, strict=True):
                if abs(params / fitted.sizes.params[0] - 1) > 0.01:
                    raise row.error("the runs have one model size, so they cannot predict another")
        band = curves[name].forecast.predict(own.sizes)
        for at, place in enumerate(place for place in places if asked.sizes.data[place]):
            lines[place] |= dict(zip(PREDICTED, vars(band.at(at)).values(), strict=True))
    return lines
