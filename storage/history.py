"""What a run folder says has been run in it."""

from typing import Any

from ..schemas.errors import InputError
from .run_folder import RunFolder
from .streams import split_name

_INPUTS = ("benchmark", "corpus", "file", "pairs", "runs", "data", "curves")


def existing_folder(location: str) -> RunFolder:
    if not (folder := RunFolder(location, writes=False)).existed:
        raise InputError(f"{location} is not a run folder: it has no run.json")
    return folder


def last_sweep(folder: RunFolder) -> dict[str, Any]:
    """Return the latest sweep's record. The results of single commands are given in the same form."""
    if names := folder.names("sweeps", "json"):
        return folder.read_json(names[-1]) or {}
    found = {name: folder.read_json(name) or {} for name in folder.names("results", "json")}
    jobs: dict[str, dict[str, Any]] = {}
    for name in sorted(found, key=lambda name: found[name].get("written", 0)):
        job = as_job(name, found[name])
        while job["name"] in jobs:  # the same model and input, with other settings
            job |= {key: job[key] + "'" for key in ("name", "evaluation")}
        jobs[job["name"]] = job
    return {"state": "finished", "chosen": {}, "jobs": list(jobs.values())}


def as_job(name: str, result: dict[str, Any]) -> dict[str, Any]:
    settings, command = result["settings"], result["command"]
    source = next(filter(None, map(settings.get, _INPUTS)), "")
    evaluation = f"{command} {split_name(str(source).rstrip('/'))[0]}".strip()
    model = settings.get("samples") if command == "execute" else settings.get("weights") and settings["model"]
    own = {
        "name": f"{model}: {evaluation}" if model else evaluation,
        "command": command,
        "evaluation": evaluation,
    }
    own |= {"model": model, "stage": ""} if model else {}
    return own | {"state": "done", "result": name, "metrics": result["metrics"], "count": result["count"]}
