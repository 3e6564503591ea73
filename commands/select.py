"""`select`: rank base models by where their fine-tuning curves lead, within a compute budget."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from ..evaluators.scaling.runs import column, group_names
from ..evaluators.scaling.selection import Candidate, candidate, forecast
from ..schemas.errors import InputError
from ..schemas.numbers import short
from ..schemas.results import Metric, Result, Scores
from ..schemas.settings.data import SelectSettings
from ..schemas.training import Recipe
from ..storage import items
from ..storage.reader import RECORD_ENDINGS
from ..storage.streams import split_name
from . import results
from .scaling import read_table

_COLUMNS = (
    "group",
    "rank",
    "model",
    "params",
    "method",
    "status",
    "predicted",
    "low",
    "high",
    "bits_per_byte",
    "benchmark",
)
_USUAL_LENGTH = 512


def run(settings: SelectSettings) -> Result:
    models = list(dict.fromkeys(map(str, settings.candidates)))
    if len(models) == 1 and split_name(models[0])[1] in RECORD_ENDINGS and not settings.data:
        settings, models = replace(settings, curves=models[0], candidates=()), []
    if bool(models) == (settings.curves is not None) or bool(models) != bool(settings.data):
        raise InputError(
            "Give either base models and the task's --data, or a table of --curves and the full --size"
        )
    source = settings.curves if isinstance(settings.curves, (str, Path)) else None
    items.check_target(settings.items, source, settings.benchmark)
    details, notes = dict[str, Any](), list[str]()
    if models:
        from ..storage.run_folder import open_folder
        from .studies.data import read_lessons
        from .studies.fine_tunes import measured

        lessons = read_lessons(settings.data, settings)
        folder = open_folder(settings.out, str(settings.data))
        settings = replace(settings, out=folder.location)
        groups = {"": measured(models, lessons, folder, settings)}
        details, notes = lessons.details(), [lessons.note()]
    else:
        groups = _from_curves(settings)
    scores = {name: _ranked(own) for name, own in groups.items()}
    lines = [
        {"group": name or None} | own for name, group in scores.items() for own in group.details["ranking"]
    ]
    recorded = (
        "data",
        "size",
        "share",
        "benchmark",
        "shots",
        "gpus",
        "gpu_memory",
        "hours",
        "tflops",
        "seed",
    )
    described = {"candidates": models, "curves": source, "by": list(settings.by)} | vars(Recipe.of(settings))
    described |= {name: getattr(settings, name) for name in recorded}
    overall = scores.get("", Scores({}, len(lines)))
    result = Result(
        overall.metrics,
        len(lines),
        settings=described,
        groups=scores if settings.by else {},
        details=overall.details | details,
        notes=[*(line for name, own in scores.items() for line in _notes(name, own.details)), *notes],
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    return results.keep("select", result, lines)


def _from_curves(settings: SelectSettings) -> dict[str, list[Candidate]]:
    if not (size := settings.size):
        raise InputError("Give the full data size with --size, in the curves' unit")
    runs, groups = read_table(settings.curves, settings.encoding, settings.limit), {}
    has_params = column(runs.rows[0], "params")
    if (settings.gpu_memory or settings.hours) and not has_params:
        raise runs.rows[0].lacks("`params`, to tell what fits")
    tokens = size * (1 if runs.unit == "tokens" else settings.length or _USUAL_LENGTH)
    for group, places in group_names(runs.rows, settings.by).items():
        groups[group] = found = list[Candidate]()
        for model, some in group_names(runs.take(places).rows, ["model"]).items():
            curve = runs.take([places[at] for at in some if runs.sizes.data[places[at]]])
            if len(set(curve.sizes.data)) < 2:
                raise runs.rows[places[some[0]]].error(f"{model} needs losses at two or more sizes above 0")
            if not settings.by and "task" in curve.rows[0] and len(group_names(curve.rows, ["task"])) > 1:
                raise curve.rows[0].error(f"{model} has curves for several tasks. Pass --by task.")
            found.append(
                candidate(model, float(curve.sizes.params[0]) if has_params else None, tokens, settings)
            )
            found[-1].update(sizes=curve.sizes.data.tolist(), losses=curve.loss.tolist())
            forecast(found[-1], size)
    return groups


def _ranked(found: list[Candidate]) -> Scores:
    found = sorted(
        found,
        key=lambda own: (
            own["status"] == "does not fit",
            own["status"] != "ranked",
            own.get("predicted", inf),
        ),
    )
    best = found[0] if found[0]["status"] == "ranked" else None
    metrics = {"predicted_loss": Metric(best["predicted"], best["low"], best["high"])} if best else {}
    ranking = [{"rank": rank} | own for rank, own in enumerate(found, 1)]
    return Scores(metrics, len(found), details={"chosen": best and best["model"], "ranking": ranking})


def _notes(group: str, details: dict[str, Any]) -> Iterator[str]:
    verdict = f"Choose {details['chosen']}." if details["chosen"] else "No candidate fits the compute."
    yield f"{group}: {verdict}" if group else verdict
    for own in details["ranking"]:
        facts = (
            ["{predicted:.3f} ({low:.3f} to {high:.3f}) at full size".format_map(own)]
            if "predicted" in own
            else []
        )
        facts += [f"{own['bits_per_byte']:.3f} bits per byte untrained"] if "bits_per_byte" in own else []
        facts += [f"{own['benchmark_metric']['name']} {own['benchmark']:.3f}"] if "benchmark" in own else []
        if own["params"]:
            method = own["method"] or "lora"
            facts.append(
                f"{short(own['params'])}, {method}: {own[method]['gpu_memory']:.0f} "
                f"GB, {own[method]['hours']:.2g} h"
            )
        facts += [own["status"]] * (own["status"] != "ranked")
        yield f"{own['rank']:3}. {own['model']}: {'; '.join(facts)}"
