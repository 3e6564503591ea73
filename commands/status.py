"""`status`: where a run stands, from its folder alone."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..schemas.numbers import short
from ..schemas.results import Metric, Result, Scores
from ..schemas.settings.sweeps import StatusSettings
from . import results
from .verdicts.history import existing_folder, read_history

HEARTBEAT_SECONDS = 3.0  # how often a sweep's driver saves its status
_SILENT_SECONDS = 60.0  # a driver that has saved none for this long is taken to be gone
_COLUMNS = ("name", "model", "stage", "command", "evaluation", "state", "count", "result", "error")


def run(settings: StatusSettings) -> Result:
    folder = existing_folder(str(settings.run))
    status = read_history(folder)
    if status["state"] == "running" and time.time() - status["updated"] > _SILENT_SECONDS:
        status["state"] = "silent"
    return summarize(status, folder.location, fail_if_a_job_failed=False)


def summarize(status: dict[str, Any], folder: str, fail_if_a_job_failed: bool = True) -> Result:
    """Turn a sweep's saved status into a result. The state `planned` marks a dry run."""
    jobs = status["jobs"]
    states = Counter(job["state"] for job in jobs)
    details = {
        "state": status["state"],
        "states": dict(states),
        "workers": status.get("workers", {}),
        "jobs": jobs,
    }
    scores = {}
    if status["state"] == "planned":
        details["tokens"] = sum(job.get("tokens", 0) for job in jobs)
    else:
        scores = {job["name"]: _scores(job) for job in jobs if job["state"] == "done"}
    return Result(
        {},
        len(jobs),
        settings={"plan": status.get("plan")},
        groups=scores,
        details=details,
        notes=[*_job_notes(status), *_overall_notes(status, details)],
        folder=folder,
        exit_status=1 if fail_if_a_job_failed and "failed" in states else 0,
        _read=lambda: results.as_table(jobs, _COLUMNS),
    )


def _scores(job: dict[str, Any]) -> Scores:
    return Scores({name: Metric(**fields) for name, fields in job["metrics"].items()}, job["count"])


def _job_notes(status: dict[str, Any]) -> Iterator[str]:
    for job in status["jobs"]:
        if job["state"] == "failed":
            yield f"FAILED {job['name']}: {job['error']}"
        elif status["state"] == "planned":
            cost = f", {job['tasks']:,} tasks, about {short(job['tokens'])} tokens" if "tasks" in job else ""
            yield f"{job['name']}: {job['state']}{cost}"
        elif status["state"] == "running" and job["state"] == "running":
            counters = [_format_counter(name, counter) for name, counter in job["progress"].items()]
            yield f"{job['name']}: {'; '.join(counters) or 'starting'}"


def _format_counter(name: str, counter: dict[str, Any]) -> str:
    total = f" of {counter['total']:,}" if counter["total"] else ""
    return f"{name} {counter['done']:,}{total} at {counter['rate']:,.1f}/s"


def _overall_notes(status: dict[str, Any], details: dict[str, Any]) -> Iterator[str]:
    states = ", ".join(f"{count} {state}" for state, count in details["states"].items())
    yield f"{len(status['jobs'])} jobs: {states}." if status["jobs"] else "No command has finished here yet."
    age = time.time() - status.get("updated", 0)
    if status["state"] == "planned":
        yield f"About {short(details['tokens'])} tokens to come, with every answer at its longest."
    elif status["state"] == "running":
        template = "{replicas} replica(s) and {sandboxes} sandbox node(s), with {starting} more starting"
        workers = template.format_map(status["workers"])
        yield f"{age:.0f} s ago, it ran on {workers}. {status['waits']}".rstrip()
    elif status["state"] in ("silent", "stopped"):
        yield f"Its driver was last seen {age:,.0f} s ago. The same command resumes."
