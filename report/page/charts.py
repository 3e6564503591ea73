"""Chooses the page's charts from a report's findings."""

from collections.abc import Callable, Iterator
from itertools import batched, islice
from typing import Any

from .. import plots
from ..sentences import subject
from ..words import Translator

_MAX_CHARTS = 8  # of one kind; the tables have the rest
_CAPABILITIES_PER_CHART = 12
_MIN_CHECKPOINTS = 3  # two models make no trend

_Grouped = dict[str, dict[str, Any]]  # by what was measured, and then by model
_Chart = tuple[str, Callable[..., None], tuple[Any, ...]]  # a heading, a function of `plots`, and its data


def charts(findings: dict[str, Any], words: Translator) -> Iterator[tuple[str, bytes]]:
    """Yield each chart's heading and SVG image, in the order of the page."""
    for heading, plot, data in (*_study_charts(findings["studies"], words), *_model_charts(findings, words)):
        yield heading, plots.drawn(plot, *data, words=words)


def _study_charts(studies: list[dict[str, Any]], words: Translator) -> Iterator[_Chart]:
    for study in studies:
        groups = study.get("groups") or {"": study}
        curves = {name: group["curve"] for name, group in groups.items() if "curve" in group}
        if curves:
            yield words("scaling"), plots.scaling, (curves,)
        if study.get("sets"):
            yield words("pruning"), plots.pruning, (study["sets"], study["settings"]["margin"])


def _model_charts(findings: dict[str, Any], words: Translator) -> Iterator[_Chart]:
    # "standing" has the model that stands for each stage. One without a stage is labelled by its name.
    labels = {model: words(stage) or model for model, stage in findings["standing"].items()}
    stages = list(labels.values())
    scores = _main_scores(findings, words)
    code_runs = _code_runs(findings["code"], labels)

    batches = batched(_unit_range_scores(scores, labels).items(), _CAPABILITIES_PER_CHART, strict=False)
    for batch in islice(batches, _MAX_CHARTS):
        yield words("capabilities"), plots.capabilities, (dict(batch), stages)
    for name, runs in code_runs.items():
        if any(len(run["k"]) > 1 for run in runs.values()):
            yield f"{words('pass_at_k')} · {name}", plots.pass_at_k, (runs, stages)
    series = [name for name, by_model in scores.items() if len(by_model) >= _MIN_CHECKPOINTS]
    for name in series[:_MAX_CHARTS]:
        yield f"{words('checkpoints')} · {name}", plots.checkpoints, (scores[name],)
    for name, runs in code_runs.items():
        yield f"{words('failures')} · {name}", plots.failures, (runs,)


def _main_scores(findings: dict[str, Any], words: Translator) -> _Grouped:
    """Group the scores in each evaluation's main metric, without the base models that were not chosen."""
    scores: _Grouped = {}
    for score in findings["scores"]:
        is_unchosen_base = score["stage"] == "base" and score["model"] not in findings["standing"]
        if score["is_main"] and not is_unchosen_base:
            scores.setdefault(subject(score, words), {})[score["model"]] = score
    return scores


def _unit_range_scores(scores: _Grouped, labels: dict[str, str]) -> _Grouped:
    """Keep the scores that fit an axis from 0 to 1 where higher is better, under their models' labels."""
    return {
        name: {labels[model]: score for model, score in by_model.items() if model in labels}
        for name, by_model in scores.items()
        if all(score["high"] <= 1 and score["metric"] != "bits_per_byte" for score in by_model.values())
    }


def _code_runs(runs: list[dict[str, Any]], labels: dict[str, str]) -> _Grouped:
    """Group the runs of the first few code evaluations, under their models' labels."""
    grouped: _Grouped = {}
    for run in runs:
        grouped.setdefault(run["evaluation"], {})[labels[run["model"]]] = run
    return dict(islice(grouped.items(), _MAX_CHARTS))
