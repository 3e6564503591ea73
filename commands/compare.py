"""`compare`: whether one run is better than another, and which items flipped."""

import os
from typing import Any

from ..evaluators.significance.changes import Evaluation
from ..evaluators.significance.verdicts import give_verdicts, has_regressed
from ..report import sentences
from ..report.words import Translator
from ..schemas.errors import Damaged, InputError
from ..schemas.results import REGRESSION, Metric, Result
from ..schemas.settings.sweeps import CompareSettings
from ..storage import items
from . import results
from .verdicts.runs import Run, changes_in, match_evaluations

_COLUMNS = ("evaluation", "item", "metric", "before", "after", "change")
_MOST_LISTED = 20


def run(settings: CompareSettings) -> Result:
    first, second = _Side(str(settings.a)), _Side(str(settings.b))
    if settings.items:
        items.check_target(settings.items, *first.run.input_files(), *second.run.input_files())
    changes, differences = changes_in(_pairs(first, second))
    [step] = give_verdicts([changes], first.run.leaked() | second.run.leaked())
    step |= {"before": first.name, "after": second.name, "differences": differences}
    flipped = [line for change in changes for line in change.flipped()]
    flipped.sort(key=lambda line: line["after"] - line["before"])
    results.write_items(settings.items, flipped)
    return Result(
        _differences_by_name(step["comparisons"]),
        sum(len(change.before.keys) for change in changes if change.before.is_main),
        settings={"a": first.name, "b": second.name},
        details=step | {"flipped": flipped},
        notes=_notes(step, flipped, Translator(settings.lang), has_items_file=bool(settings.items)),
        exit_status=REGRESSION if settings.fail_on_regression and has_regressed([step]) else 0,
        _read=lambda: results.as_table(flipped, _COLUMNS),
    )


def _differences_by_name(comparisons: list[dict[str, Any]]) -> dict[str, Metric]:
    """A metric's name is enough where only one thing is compared."""
    subjects = {(comparison["evaluation"], comparison["capability"]) for comparison in comparisons}
    metrics = {}
    for comparison in comparisons:
        name = comparison["metric"]
        if len(subjects) > 1 and name != "average":
            name = sentences.subject(comparison, Translator())
        metrics[name] = Metric(**comparison["difference"])
    return metrics


def _notes(
    step: dict[str, Any], flipped: list[dict[str, Any]], say: Translator, has_items_file: bool
) -> list[str]:
    notes = [f"{say('verdict')}: {say(step['verdict'])}", *sentences.step(step, say)]
    if flipped:
        notes += ["", say("flipped", count=len(flipped))]
    notes += ["{before:.2f} -> {after:.2f}  {item}".format_map(line) for line in flipped[:_MOST_LISTED]]
    if len(flipped) > _MOST_LISTED and not has_items_file:
        notes.append(say("list_all"))
    return notes


class _Side:
    """A or B: a run, and the models of it that are meant."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.location, _, model = (name, "", "") if os.path.exists(name) else name.partition("#")
        self.run = Run(self.location)
        if lost := [job for job in self.run.jobs if not job["command"]]:
            raise Damaged(f"In {self.location}, {lost[0]['error']}")
        if not self.run.models:
            raise InputError(f"{self.location} has no finished evaluation of a model")
        if model and model not in self.run.models:
            raise self.choice_needed()
        self.models = [model] if model else list(self.run.models)

    def choice_needed(self) -> InputError:
        return InputError(
            f"Choose one model of {self.location}, as in '{self.location}#{list(self.run.models)[-1]}'. It "
            f"has {', '.join(self.run.models):.600}."
        )

    def evaluations(self, model: str) -> dict[str, Evaluation]:
        jobs = self.run.models[model]
        for job in jobs.values():
            if job["state"] != "done":
                raise InputError(f"{job['name']} in {self.location} has no score. Finish that run first.")
        return {name: self.run.evaluation(job)._replace(model=self.name) for name, job in jobs.items()}


def _pairs(one: _Side, other: _Side) -> dict[str, tuple[Evaluation, Evaluation]]:
    """Two folders with the same several models are compared model by model."""
    if len(one.models) == len(other.models) == 1:
        return _paired(one.evaluations(*one.models), other.evaluations(*other.models))
    if set(one.models) != set(other.models) or one.location == other.location:
        raise (one if len(one.models) > 1 else other).choice_needed()
    return {
        f"{model}: {name}": pair
        for model in one.models
        for name, pair in _paired(one.evaluations(model), other.evaluations(model)).items()
    }


def _paired(
    ours: dict[str, Evaluation], theirs: dict[str, Evaluation]
) -> dict[str, tuple[Evaluation, Evaluation]]:
    matches = (
        dict(zip(ours, theirs, strict=True))
        if len(ours) == len(theirs) == 1
        else match_evaluations(ours, theirs)
    )
    if unmatched := sorted((ours.keys() - matches.keys()) | (theirs.keys() - matches.values())):
        raise InputError(
            f"Only one of the runs has {', '.join(unmatched)}. To compare one evaluation, give its two "
            f"files under results/, which `stagewise status RUN --json` names."
        )
    return {name: (ours[name], theirs[matches[name]]) for name in ours}
