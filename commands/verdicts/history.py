"""What a run folder says has been run in it: its latest sweep, and the results of single commands."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from ...schemas.errors import InputError
from ...storage.run_folder import RunFolder
from .saved_results import SavedResult

Job = dict[str, Any]
_NO_SWEEP: dict[str, Any] = {"state": "finished", "chosen": {}, "jobs": []}
# Their settings say what ran where, and are no reason for a plan to have two jobs.
_CIRCUMSTANCES = ("model", "benchmark", "corpus", "file", "device", "stagewise", "python", "isolation")


def existing_folder(location: str) -> RunFolder:
    if not (folder := RunFolder(location, writes=False)).existed:
        raise InputError(f"{location} is not a run folder: it has no run.json")
    return folder


def read_history(folder: RunFolder) -> dict[str, Any]:
    """Return the latest sweep's record, with the results of single commands among its jobs.

    Of several results for one model and one input, the latest counts.
    """
    sweeps = [record for name in folder.names("sweeps", "json") if (record := folder.read_json(name))]
    record = sweeps[-1] if sweeps else _NO_SWEEP
    read = cache(partial(_read, folder))
    planned = {job.get("result") for job in record["jobs"]}
    names = folder.names("results", "json")
    others = filter(None, (read(name) for name in names if name not in planned))
    singles = _latest([saved for saved in others if not any(_made_by(sweep, saved) for sweep in sweeps)])
    jobs = list(record["jobs"])
    added = []
    for single in singles:
        same_model = [index for index, job in enumerate(record["jobs"]) if _has_model_of(job, single, read)]
        results = {index: read(record["jobs"][index].get("result")) for index in same_model}
        finished = {index: saved for index, saved in results.items() if saved}
        index = _counterpart(single, finished)
        if index is None:
            added.append((single, jobs[same_model[0]] if same_model else {}))
        elif single.written > max(record["started"], finished[index].written):
            jobs[index] = jobs[index] | single.scores()
    jobs += _as_jobs(added, jobs)
    if record["state"] != "running":  # a result's table is written just before its JSON
        jobs += _lost(folder, {*names, *planned})
    return record | {"jobs": jobs}


def _read(folder: RunFolder, name: str | None) -> SavedResult | None:
    result = folder.read_json(name) if name else None
    return SavedResult(folder, name, result) if name and result else None


def _made_by(sweep: dict[str, Any], saved: SavedResult) -> bool:
    if saved.written > sweep["updated"]:
        return False
    may_be_selects = saved.command == "bench" and saved.written > sweep["started"]  # it scores its candidates
    return any(
        job.get("result") == saved.name or (may_be_selects and job["command"] == "select")
        for job in sweep["jobs"]
    )


def _latest(results: list[SavedResult]) -> list[SavedResult]:
    """Keep the latest of each model and input, in the order in which those first came."""
    latest: list[SavedResult] = []
    by_model = defaultdict[str, list[int]](list)
    for saved in sorted(results, key=lambda saved: saved.first_written):
        index = next((index for index in by_model[saved.model] if saved.has_input_of(latest[index])), None)
        if index is None:
            by_model[saved.model].append(len(latest))
            latest.append(saved)
        elif saved.written > latest[index].written:
            latest[index] = saved
    return latest


def _has_model_of(job: Job, single: SavedResult, read: Callable[[str | None], SavedResult | None]) -> bool:
    if "location" not in job or not single.model:
        return "location" not in job and not single.model
    path = single.full_path(single.model)
    if path == single.full_path(job["location"]):
        return True
    # The sweep may have run in another directory.
    saved = read(job.get("result")) if os.path.basename(path) in job["location"] else None
    return saved is not None and path == saved.full_path(job["location"])


def _counterpart(single: SavedResult, results_by_index: dict[int, SavedResult]) -> int | None:
    """Return the job that the single command repeats. In a grid, that is the one at the same point."""
    alike = {index: saved.settings for index, saved in results_by_index.items() if single.has_input_of(saved)}
    first = next(iter(alike.values()), {})
    varied = [
        key
        for key in first
        if key not in _CIRCUMSTANCES and any(settings.get(key) != first[key] for settings in alike.values())
    ]
    same = (
        index for index in alike if all(alike[index].get(key) == single.settings.get(key) for key in varied)
    )
    return next(same, None)


def _as_jobs(singles: list[tuple[SavedResult, Job]], planned: list[Job]) -> Iterator[Job]:
    """Each comes with a job of the sweep on the same model, if any, whose name for that model it takes."""
    same_name = defaultdict[str, list[SavedResult]](list)
    for single, _ in singles:
        same_name[single.as_job()["name"]].append(single)
    taken = {(job.get("model"), job["evaluation"]) for job in planned}
    for single, planned_job in singles:
        job = single.as_job(_label(single, same_name[single.as_job()["name"]]))
        job |= {key: planned_job[key] for key in ("model", "stage", "location") if key in planned_job}
        model, evaluation, number = job.get("model"), job["evaluation"], 1
        while (model, evaluation) in taken:
            number += 1
            evaluation = f"{job['evaluation']} ({number})"
        taken.add((model, evaluation))
        yield job | {"name": f"{model}: {evaluation}" if model else evaluation, "evaluation": evaluation}


def _label(single: SavedResult, same_name: list[SavedResult]) -> str | None:
    """Inputs with one name are called by as much of their paths as tells them apart."""
    paths = {saved.full_inputs[0] for saved in same_name if saved.inputs}
    if len(paths) < 2 or not single.inputs:
        return None
    shared = os.path.commonprefix(list(paths)).rfind("/") + 1  # noqa: RUF071
    return single.full_inputs[0][shared:]


def _lost(folder: RunFolder, known: set[str]) -> Iterator[Job]:
    """Without its JSON, a result would drop out of a comparison, or an older one would take its place."""
    for name in folder.names("results", "parquet"):
        if name not in known and not name.startswith("results/prune-"):  # no verdict rests on those
            error = f"{name}.json is missing. Run the command that made it again, or delete {name}.parquet."
            yield {"name": name, "command": "", "evaluation": "", "state": "failed", "error": error}
