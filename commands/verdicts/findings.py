"""All that a report says of a run, as plain data."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from ...evaluators.significance.changes import Change, Evaluation
from ...evaluators.significance.series import KINDS, ItemScores
from ...evaluators.significance.verdicts import give_verdicts
from ...schemas.errors import InputError
from .history import Job
from .runs import Run, changes_in, match_evaluations

_MOST_MODELS_SHOWN = 8  # where a run has no stages
_POINTS_OF_PASS_AT_K = 16


def gather(run: Run) -> dict[str, Any]:
    done = [job for job in run.jobs if job["state"] == "done"]
    evaluations = [job for job in done if job["command"] in KINDS]
    studies = [job for job in done if job["command"] not in KINDS]
    unfinished = [job for job in run.jobs if job["state"] != "done"]
    stage_by_model = _representatives(run)
    code_jobs = [job for job in evaluations if KINDS[job["command"]] == "code"]
    leaked = run.leaked()
    return {
        "run": run.folder.location,
        "standing": stage_by_model,
        "stages": _stage_verdicts(run, stage_by_model, leaked),
        "studies": [run.result(job["result"]) | {"name": job["name"]} for job in studies],
        "missing": [{"name": job["name"], "error": job.get("error")} for job in unfinished],
        "scores": [score for job in evaluations for score in _scores(run, job, leaked)],
        "code": [_code_findings(run, job) for job in code_jobs if job["model"] in stage_by_model],
    }


def _representatives(run: Run) -> dict[str, str]:
    """Return the model that stands for each stage, with that stage. Without stages, evenly spaced models."""
    locations_by_stage: dict[str, dict[str, str]] = {}
    for job in run.jobs:
        if job.get("stage"):
            locations_by_stage.setdefault(job["stage"], {})[job["model"]] = job["location"]
    if not locations_by_stage:
        models = list(run.models)
        indexes = np.linspace(0, len(models) - 1, min(len(models), _MOST_MODELS_SHOWN)).round()
        return {models[int(index)]: "" for index in indexes}
    select_jobs = [job for job in run.jobs if job["command"] == "select" and "result" in job]
    selected = {run.result(job["result"]).get("chosen") for job in select_jobs}
    stage_by_model = {}
    for stage, locations in locations_by_stage.items():
        models = list(locations)
        usual = models[-1]
        if stage == "base":
            usual = next((model for model in models if locations[model] in selected), models[0])
        stage_by_model[run.record["chosen"].get(stage) or usual] = stage
    return stage_by_model


def _stage_verdicts(run: Run, stage_by_model: dict[str, str], leaked: set[str]) -> list[dict[str, Any]]:
    has_stages = any(stage_by_model.values())
    changes_by_step = []
    steps = []
    for before, after in pairwise(list(stage_by_model) if has_stages else _first_and_last(run)):
        ours, theirs = run.models[before], run.models[after]
        shared = ours.keys() & theirs.keys()
        unfinished = {name for name in shared if {ours[name]["state"], theirs[name]["state"]} != {"done"}}
        changes, differences = _step(
            _finished(run, ours, unfinished), _finished(run, theirs, unfinished), must_pair=has_stages
        )
        if changes or unfinished:
            stage = stage_by_model[after] if has_stages else "first_to_last"
            step = {"stage": stage, "before": before, "after": after, "differences": differences}
            steps.append(step | {"verdict": "incomplete"} if unfinished else step)
            changes_by_step.append(changes)
    verdicts = give_verdicts(changes_by_step, leaked)
    return [verdict | step for verdict, step in zip(verdicts, steps, strict=True)]


def _finished(run: Run, jobs: dict[str, Job], left_out: set[str]) -> dict[str, Evaluation]:
    return {
        name: run.evaluation(job)
        for name, job in jobs.items()
        if job["state"] == "done" and name not in left_out
    }


def _step(
    ours: dict[str, Evaluation], theirs: dict[str, Evaluation], must_pair: bool
) -> tuple[list[Change], list[dict[str, Any]]]:
    changes: list[Change] = []
    differences: list[dict[str, Any]] = []
    for name, their_name in match_evaluations(ours, theirs).items():
        try:
            more_changes, more_differences = changes_in({name: (ours[name], theirs[their_name])})
        except InputError:
            if must_pair:
                raise
            continue  # single commands that merely share a folder
        changes += more_changes
        differences += more_differences
    return changes, differences


def _first_and_last(run: Run) -> list[str]:
    """Return a sweep's first and last model, or else the first model, and then the last that was added."""
    jobs = [job for job in run.jobs if job["command"] in KINDS]
    planned = list(dict.fromkeys(job["model"] for job in jobs if "location" in job))
    started = run.record.get("started", 0)
    later = [job for job in jobs if "location" not in job and job["written"] >= started]
    ends = [planned[0], planned[-1]] if planned else [job["model"] for job in later[:1]]
    # A model that was tried on other things, such as a file of predictions, would hide the one before it.
    kinds = {KINDS[job["command"]] for job in jobs if job["model"] in ends[-1:]}
    added = list(dict.fromkeys(job["model"] for job in later if KINDS[job["command"]] in kinds))
    return list(dict.fromkeys(ends + added[-1:]))


def _scores(run: Run, job: Job, leaked: set[str]) -> Iterator[dict[str, Any]]:
    for series in run.evaluation(job).series:
        clean = [index for index, key in enumerate(series.keys) if key not in leaked]
        is_partly_leaked = 0 < len(clean) < len(series.keys)
        yield {
            "stage": job["stage"],
            "model": job["model"],
            "evaluation": job["evaluation"],
            "capability": series.capability,
            "metric": series.metric,
            "is_main": series.is_main,
            "count": len(series.keys),
            **asdict(series.score()),
            "without_leaked": asdict(series.take(clean).score()) if is_partly_leaked else None,
        }


def _code_findings(run: Run, job: Job) -> dict[str, Any]:
    problems = ItemScores.read(run.score_reader(job["result"]))
    ks = sorted(
        set(np.geomspace(1, problems.samples.min(), _POINTS_OF_PASS_AT_K).round().astype(int).tolist())
    )
    return {
        "model": job["model"],
        "evaluation": job["evaluation"],
        "k": ks,
        "pass_at_k": [float(problems.pass_at(k).mean()) for k in ks],
        "verdicts": run.result(job["result"])["verdicts"],
    }
