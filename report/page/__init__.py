"""The report as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import jinja2

from .. import plots
from ..formats import method, tables
from ..sentences import sections, subject
from ..words import Words

_MOST_CHARTS, _MOST_BARS = 8, 12  # of one kind; the tables have the rest


def as_html(findings: dict[str, Any], say: Words) -> str:
    style, script, template = (
        files(__package__).joinpath(f"page.{end}").read_text("utf-8") for end in ("css", "js", "html")
    )
    items = [own | {"label": say(own["verdict"])} for own in findings["items"]]
    return (
        jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        .from_string(template)
        .render(
            say=say,
            findings=findings,
            sections=sections(findings, say),
            method=method(findings, say),
            charts=[
                (heading, base64.b64encode(plots.drawn(*chart, say=say)).decode())
                for heading, *chart in _charts(findings, say)
            ],
            tables=tables(findings, say),
            items=items,
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _charts(findings: dict[str, Any], say: Words) -> Iterator[tuple[Any, ...]]:
    for own in findings["studies"]:
        curves = {
            name: group["curve"]
            for name, group in (own.get("groups") or {"": own}).items()
            if "curve" in group
        }
        if curves:
            yield say("scaling"), plots.scaling, curves
        if own.get("sets"):
            yield say("pruning"), plots.pruning, own["sets"], own["settings"]["margin"]
    by_subject: dict[str, dict[str, Any]] = {}
    for own in findings["scores"]:
        if own["is_main"] and (own["stage"] != "base" or own["model"] in findings["standing"]):
            by_subject.setdefault(subject(own, say), {})[own["model"]] = own
    labels = {model: say(stage) or model for model, stage in findings["standing"].items()}
    bounded = {
        name: {labels[model]: score for model, score in own.items() if model in labels}
        for name, own in by_subject.items()
        if all(score["high"] <= 1 and score["metric"] != "bits_per_byte" for score in own.values())
    }
    for start in range(0, min(len(bounded), _MOST_CHARTS * _MOST_BARS), _MOST_BARS):
        yield (
            say("capabilities"),
            plots.capabilities,
            dict(list(bounded.items())[start:][:_MOST_BARS]),
            list(labels.values()),
        )
    by_evaluation: dict[str, dict[str, Any]] = {}
    for own in findings["code"]:
        by_evaluation.setdefault(own["evaluation"], {})[labels[own["model"]]] = own
    for name, own in list(by_evaluation.items())[:_MOST_CHARTS]:
        if any(len(each["k"]) > 1 for each in own.values()):
            yield f"{say('pass_at_k')} · {name}", plots.pass_at_k, own, list(labels.values())
    for name, own in [each for each in by_subject.items() if len(each[1]) > 2][:_MOST_CHARTS]:
        yield f"{say('checkpoints')} · {name}", plots.checkpoints, own
    for name, own in list(by_evaluation.items())[:_MOST_CHARTS]:
        yield f"{say('failures')} · {name}", plots.failures, own
