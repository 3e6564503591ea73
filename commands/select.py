"""`select`: rank base models by where their fine-tuning curves lead, within a compute budget."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any

from ..evaluators.scaling.runs import Runs, find_column, group_rows
from ..evaluators.scaling.selection import Candidate, ComputeBudget, add_forecast, new_candidate
from ..schemas.errors import InputError
from ..schemas.numbers import short
from ..schemas.results import Metric, Result, Scores
from ..schemas.settings.data import SelectSettings
from ..storage import items
from ..storage.reader import RECORD_ENDINGS
from ..storage.streams import split_name
from . import results
from .scaling import read_table, table_path
from .studies.recipe import recipe_of

_COLUMNS = (
    *("group", "rank", "model", "params", "method", "status"),
    *("predicted", "low", "high", "bits_per_byte", "benchmark"),
)
_RECORDED_SETTINGS = (
    *("data", "size", "share", "benchmark", "shots"),
    *("gpus", "gpu_memory", "hours", "tflops", "seed"),
)
_TOKENS_PER_EXAMPLE = 512  # assumed without --length, to estimate the hours
_STATUS_ORDER = ("ranked", "dropped early", "does not fit")


def run(settings: SelectSettings) -> Result:
    models = list(dict.fromkeys(map(str, settings.candidates)))
    is_table = len(models) == 1 and split_name(models[0])[1] in RECORD_ENDINGS
    if is_table and not settings.data:
        settings = replace(settings, curves=models[0], candidates=())
        models = []
    has_curves = settings.curves is not None
    will_train = models and settings.data and not has_curves
    will_read_curves = has_curves and not models and not settings.data
    if not (will_train or will_read_curves):
        raise InputError(
            "Give either base models and the task's --data, or a table of --curves and the full --size"
        )
    curves_path = table_path(settings.curves)
    items.check_target(settings.items, curves_path, settings.benchmark)
    budget = ComputeBudget(
        gpus=settings.gpus,
        gpu_memory=settings.gpu_memory,
        hours=settings.hours,
        tflops=settings.tflops,
        epochs=settings.epochs,
        lora_only=bool(settings.lora),
    )

    data_details: dict[str, Any] = {}
    data_notes = []
    if will_train:
        from ..storage.run_folder import open_folder
        from .studies.dataset import read_study_data
        from .studies.fine_tunes import measure_candidates

        data = read_study_data(settings.data, settings)
        folder = open_folder(settings.out, str(settings.data))
        settings = replace(settings, out=folder.location)
        groups = {"": measure_candidates(models, data, folder, budget, settings)}
        data_details = data.details()
        data_notes = [data.note()]
    else:
        groups = _candidates_from_curves(settings, budget)

    scores = {name: _rank(candidates) for name, candidates in groups.items()}
    lines = []
    notes: list[str] = []
    for name, group in scores.items():
        lines += [{"group": name or None} | candidate for candidate in group.details["ranking"]]
        notes += _notes(name, group.details)
    recorded = {"candidates": models, "curves": curves_path, "by": list(settings.by)}
    recorded |= vars(recipe_of(settings)) | {name: getattr(settings, name) for name in _RECORDED_SETTINGS}
    overall = scores.get("", Scores({}, len(lines)))
    result = Result(
        overall.metrics,
        len(lines),
        settings=recorded,
        groups=scores if settings.by else {},
        details=overall.details | data_details,
        notes=notes + data_notes,
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    return results.save("select", result, lines)


def _candidates_from_curves(settings: SelectSettings, budget: ComputeBudget) -> dict[str, list[Candidate]]:
    full_size = settings.size
    if not full_size:
        raise InputError("Give the full data size with --size, in the curves' unit")
    runs = read_table(settings.curves, settings.encoding, settings.limit)
    has_params = find_column(runs.rows[0], "params")
    if (budget.gpu_memory or budget.hours) and not has_params:
        raise runs.rows[0].lacks("`params`, to tell what fits")
    tokens = full_size
    if runs.unit == "examples":
        tokens *= settings.length or _TOKENS_PER_EXAMPLE

    groups: dict[str, list[Candidate]] = {}
    for group, group_indices in group_rows(runs.rows, settings.by).items():
        group_runs = runs.take(group_indices)
        groups[group] = []
        for model, indices in group_rows(group_runs.rows, ["model"]).items():
            curve = _checked_curve(model, group_runs.take(indices), is_grouped=bool(settings.by))
            params = float(curve.sizes.params[0]) if has_params else None
            candidate = new_candidate(model, params, tokens, budget)
            candidate.update(sizes=curve.sizes.data.tolist(), losses=curve.loss.tolist())
            add_forecast(candidate, full_size)
            groups[group].append(candidate)
    return groups


def _checked_curve(model: str, runs: Runs, is_grouped: bool) -> Runs:
    """Return one model's runs without those on no data."""
    curve = runs.take(runs.sizes.data.nonzero()[0])
    if len(set(curve.sizes.data)) < 2:
        raise runs.rows[0].error(f"{model} needs losses at two or more sizes above 0")
    if not is_grouped and "task" in curve.rows[0] and len(group_rows(curve.rows, ["task"])) > 1:
        raise curve.rows[0].error(f"{model} has curves for several tasks. Pass --by task.")
    return curve


def _rank(candidates: list[Candidate]) -> Scores:
    def sort_key(candidate: Candidate) -> tuple[int, float]:
        return _STATUS_ORDER.index(candidate["status"]), candidate.get("predicted", inf)

    ranking = [
        {"rank": rank} | candidate for rank, candidate in enumerate(sorted(candidates, key=sort_key), 1)
    ]
    best = ranking[0]
    if best["status"] != "ranked":
        return Scores({}, len(ranking), details={"chosen": None, "ranking": ranking})
    metrics = {"predicted_loss": Metric(best["predicted"], best["low"], best["high"])}
    return Scores(metrics, len(ranking), details={"chosen": best["model"], "ranking": ranking})


def _notes(group: str, details: dict[str, Any]) -> Iterator[str]:
    verdict = f"Choose {details['chosen']}." if details["chosen"] else "No candidate fits the compute."
    yield f"{group}: {verdict}" if group else verdict
    for candidate in details["ranking"]:
        yield f"{candidate['rank']:3}. {candidate['model']}: {'; '.join(_describe(candidate))}"


def _describe(candidate: Candidate) -> Iterator[str]:
    if "predicted" in candidate:
        yield "{predicted:.3f} ({low:.3f} to {high:.3f}) at full size".format_map(candidate)
    if "bits_per_byte" in candidate:
        yield f"{candidate['bits_per_byte']:.3f} bits per byte untrained"
    if "benchmark" in candidate:
        yield f"{candidate['benchmark_metric']['name']} {candidate['benchmark']:.3f}"
    if candidate["params"]:
        method = candidate["method"] or "lora"  # if neither fits, show the cheaper
        cost = candidate[method]
        yield f"{short(candidate['params'])}, {method}: {cost['gpu_memory']:.0f} GB, {cost['hours']:.2g} h"
    if candidate["status"] != "ranked":
        yield candidate["status"]
