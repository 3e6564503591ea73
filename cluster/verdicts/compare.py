"""`compare`: whether one run is better than another, and which items flipped."""

import os

from ...evaluators.verdicts.changes import has_regressed, judge
from ...report import sentences
from ...report.words import Words
from ...schemas.errors import InputError
from ...schemas.results import REGRESSION, Metric, Result
from ...schemas.settings.sweeps import CompareSettings
from ...storage import items
from .. import results
from .runs import Job, Run, step

_COLUMNS = ("evaluation", "item", "metric", "before", "after", "change")
_LISTED = 20


def run(settings: CompareSettings) -> Result:
    items.check_target(settings.items)
    (one, ours), (other, theirs) = (_side(str(given)) for given in (settings.a, settings.b))
    if len(ours) == len(theirs) == 1:
        theirs = dict(zip(ours, theirs.values(), strict=True))
    if lone := sorted(ours.keys() ^ theirs.keys()):
        raise InputError(
            f"Only one of the runs has {', '.join(lone)}. To compare one evaluation, give its two "
            f"files under results/, which `stagewise status RUN --json` names."
        )
    names = str(settings.a), str(settings.b)
    changes, differences = step(
        {
            name: (
                one.scored(ours[name])._replace(model=names[0]),
                other.scored(theirs[name])._replace(model=names[1]),
            )
            for name in ours
        }
    )
    [found], say = judge([changes], one.leaked() | other.leaked()), Words(settings.lang)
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


def _side(given: str) -> tuple[Run, dict[str, Job]]:
    location, _, model = (given, "", "") if os.path.exists(given) else given.partition("#")
    run = Run(location)
    if not model and len(run.models) == 1:
        [model] = run.models
    if model not in run.models:
        if not run.models:
            raise InputError(f"{location} has no finished evaluation of a model")
        raise InputError(
            f"Choose one model of {location}, as in '{location}#{list(run.models)[-1]}'. It "
            f"has {', '.join(run.models):.600}."
        )
    for job in run.models[model].values():
        if job["state"] != "done":
            raise InputError(f"{job['name']} in {location} has no score. Finish that run first.")
    return run, run.models[model]
