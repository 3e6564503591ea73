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
    jobs = [
        as_job(name, found[name]) for name in sorted(found, key=lambda name: found[name].get("written", 0))
    ]
    latest = {job["name"]: job for job in jobs}  # of one model and one input
    return {"state": "finished", "chosen": {}, "jobs": list(latest.values())}


def as_job(name: str, result: dict[str, Any]) -> dict[str, Any]:
    settings, command = result["settings"], result["command"]
    source = next(filter(None, map(settings.get, _INPUTS)), "")
    model = settings.get("weights") and command != "prune" and settings["model"]
    if command in ("execute", "similarity"):  # a file stands for its model
        model = settings.get("samples") or settings.get("pairs") or command
    source = "" if command == "similarity" else split_name(str(source).rstrip("/"))[0]
    evaluation = f"{'code' if command == 'execute' else command} {source}".strip()
    own = {
        "name": f"{model}: {evaluation}" if model else evaluation,
        "command": command,
        "evaluation": evaluation,
    }
    own |= {"model": model, "stage": ""} if model else {}
    return own | {"state": "done", "result": name, "metrics": result["metrics"], "count": result["count"]}
