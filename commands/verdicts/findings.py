"""All that a report says of a run, as plain data."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ...evaluators.significance.changes import judge
from ...evaluators.significance.series import KINDS, passes_at, tallies
from ...schemas.errors import InputError
from ...storage.history import Job
from .runs import Run, match, step

_MOST_STANDING = 8


def gather(run: Run) -> dict[str, Any]:
    done = [job for job in run.jobs if job["state"] == "done"]
    studies = [
        run.result(job["result"]) | {"name": job["name"]} for job in done if job["command"] not in KINDS
    ]
    standing, leaked = _standing(run), run.leaked()
    shown = [job for job in done if job["command"] in KINDS]
    return {
        "run": run.folder.location,
        "standing": standing,
        "stages": _stages(run, standing, leaked),
        "studies": studies,
        "missing": [
            {"name": job["name"], "error": job.get("error")} for job in run.jobs if job["state"] != "done"
        ],
        "scores": [score for job in shown for score in _scores(run, job, leaked)],
        "code": [
            _code(run, job) for job in shown if job["model"] in standing and KINDS[job["command"]] == "code"
        ],
    }


def _standing(run: Run) -> dict[str, str]:
    """Return the model that stands for each stage, with that stage. Without stages, some models in turn."""
    stages: dict[str, dict[str, Job]] = {}
    for job in run.jobs:
        if job.get("stage"):
            stages.setdefault(job["stage"], {})[job["model"]] = job
    if not stages:
        models = list(run.models)
        places = np.linspace(0, len(models) - 1, min(len(models), _MOST_STANDING)).round()
        return {models[int(at)]: "" for at in places}
    selected = {
        run.result(job["result"]).get("chosen")
        for job in run.jobs
        if job["command"] == "select" and "result" in job
    }
    standing = {}
    for stage, own in stages.items():
        best = [model for model, job in own.items() if job["location"] in selected] or list(own)
        standing[run.record["chosen"].get(stage) or (best[0] if stage == "base" else list(own)[-1])] = stage
    return standing


def _stages(run: Run, standing: dict[str, str], leaked: set[str]) -> list[dict[str, Any]]:
    has_stages = any(standing.values())
    steps, found = [], []
    for before, after in pairwise(list(standing) if has_stages else _ends(run)):
        ours, theirs = run.models[before], run.models[after]
        unfinished = {
            name
            for name in ours
            if name in theirs and {ours[name]["state"], theirs[name]["state"]} != {"done"}
        }
        our_scores, their_scores = (
            {
                name: run.scored(job)
                for name, job in jobs.items()
                if job["state"] == "done" and name not in unfinished
            }
            for jobs in (ours, theirs)
        )
        changes, differences = [], []
        for name, other in match(our_scores, their_scores).items():
            try:
                more_changes, more_differences = step({name: (our_scores[name], their_scores[other])})
            except InputError:
                if has_stages:
                    raise
                continue  # single commands that merely share a folder
            changes += more_changes
            differences += more_differences
        if changes or unfinished:
            steps.append(changes)
            stage = standing[after] if has_stages else "first_to_last"
            own = {"stage": stage, "before": before, "after": after, "differences": differences}
            found.append(own | ({"verdict": "incomplete"} if unfinished else {}))
    return [verdicts | own for own, verdicts in zip(found, judge(steps, leaked), strict=True)]


def _ends(run: Run) -> list[str]:
    """Return a sweep's first and last model, or else the first model, and then the last that was added."""
    jobs = [job for job in run.jobs if job["command"] in KINDS]
    planned = list(dict.fromkeys(job["model"] for job in jobs if "location" in job))
    started = run.record.get("started", 0)
    later = [job for job in jobs if "location" not in job and job["written"] >= started]
    ends = planned[:1] + planned[-1:] or [job["model"] for job in later[:1]]
    # A model that was tried on other things, such as a file of predictions, would hide the one before it.
    kinds = {KINDS[job["command"]] for job in jobs if job["model"] in ends[-1:]}
    added = list(dict.fromkeys(job["model"] for job in later if KINDS[job["command"]] in kinds))
    return list(dict.fromkeys(ends + added[-1:]))


def _scores(run: Run, job: Job, leaked: set[str]) -> Iterator[dict[str, Any]]:
    for own in run.scored(job).series:
        clean = [at for at, key in enumerate(own.keys) if key not in leaked]
        yield {
            **{name: job[name] for name in ("stage", "model", "evaluation")},
            **{name: getattr(own, name) for name in ("capability", "metric", "is_main")},
            "count": len(own.keys),
            **asdict(own.score()),
            "without_leaked": asdict(own.take(clean).score()) if 0 < len(clean) < len(own.keys) else None,
        }


def _code(run: Run, job: Job) -> dict[str, Any]:
    found = tallies(partial(run.folder.read_table, job["result"]))
    ks = sorted(set(np.geomspace(1, found["samples"].min(), 16).round().astype(int).tolist()))
    values = [float(passes_at(k, found["samples"], found["passed"]).mean()) for k in ks]
    own = {"k": ks, "pass_at_k": values, "verdicts": run.result(job["result"])["verdicts"]}
    return {"model": job["model"], "evaluation": job["evaluation"]} | own
