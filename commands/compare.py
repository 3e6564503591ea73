"""`compare`: whether one run is better than another, and which items flipped."""

import os

from ..evaluators.significance.changes import Scored, has_regressed, judge
from ..report import sentences
from ..report.words import Words
from ..schemas.errors import Damaged, InputError
from ..schemas.results import REGRESSION, Metric, Result
from ..schemas.settings.sweeps import CompareSettings
from ..storage import items
from . import results
from .verdicts.runs import Run, match, step

_COLUMNS = ("evaluation", "item", "metric", "before", "after", "change")
_LISTED = 20


def run(settings: CompareSettings) -> Result:
    names = str(settings.a), str(settings.b)
    one, other = map(_Side, names)
    if settings.items:
        items.check_target(settings.items, *one.run.input_files(), *other.run.input_files())
    changes, differences = step(_evaluations(one, other))
    [found], say = judge([changes], one.run.leaked() | other.run.leaked()), Words(settings.lang)
    found |= {"before": names[0], "after": names[1], "differences": differences}
    flipped = sorted(
        (line for change in changes for line in change.flipped()),
        key=lambda line: line["after"] - line["before"],
    )
    results.write_items(settings.items, flipped)
    notes = [f"{say('verdict')}: {say(found['verdict'])}", *sentences.step(found, say)]
    notes += ["", say("flipped", count=len(flipped))] if flipped else []
    notes += ["{before:.2f} -> {after:.2f}  {item}".format_map(line) for line in flipped[:_LISTED]]
    notes += [say("list_all")] * (len(flipped) > _LISTED and not settings.items)
    is_one = len({(own["evaluation"], own["capability"]) for own in found["comparisons"]}) == 1
    return Result(
        {
            own["metric"]
            if is_one or own["metric"] == "average"
            else sentences.subject(own, Words()): Metric(**own["difference"])
            for own in found["comparisons"]
        },
        sum(len(change.before.keys) for change in changes if change.before.is_main),
        settings={"a": names[0], "b": names[1]},
        details=found | {"flipped": flipped},
        notes=notes,
        exit_status=REGRESSION * (has_regressed([found]) and settings.fail_on_regression),
        _read=lambda: results.as_table(flipped, _COLUMNS),
    )


class _Side:
    """A or B: a run, and the models of it that are meant."""

    def __init__(self, given: str) -> None:
        self._given = given
        self.location, _, model = (given, "", "") if os.path.exists(given) else given.partition("#")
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

    def scores(self, model: str) -> dict[str, Scored]:
        jobs = self.run.models[model]
        for job in jobs.values():
            if job["state"] != "done":
                raise InputError(f"{job['name']} in {self.location} has no score. Finish that run first.")
        return {name: self.run.scored(job)._replace(model=self._given) for name, job in jobs.items()}


def _evaluations(one: _Side, other: _Side) -> dict[str, tuple[Scored, Scored]]:
    """Two folders with the same several models are compared model by model."""
    if len(one.models) == len(other.models) == 1:
        return _paired(one.scores(*one.models), other.scores(*other.models))
    if set(one.models) != set(other.models) or one.location == other.location:
        raise (one if len(one.models) > 1 else other).choice_needed()
    return {
        f"{model}: {name}": pair
        for model in one.models
        for name, pair in _paired(one.scores(model), other.scores(model)).items()
    }


def _paired(ours: dict[str, Scored], theirs: dict[str, Scored]) -> dict[str, tuple[Scored, Scored]]:
    matches = dict(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) == 1 else match(ours, theirs)
    if lone := sorted((ours.keys() - matches.keys()) | (theirs.keys() - matches.values())):
        raise InputError(
            f"Only one of the runs has {', '.join(lone)}. To compare one evaluation, give its two "
            f"files under results/, which `stagewise status RUN --json` names."
        )
    return {name: (ours[name], theirs[matches[name]]) for name in ours}
