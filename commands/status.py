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

BEAT_SECONDS = 3.0
_SILENT_SECONDS = 60.0  # after which a driver is taken to be gone
_COLUMNS = ("name", "model", "stage", "command", "evaluation", "state", "count", "result", "error")


def run(settings: StatusSettings) -> Result:
    folder = existing_folder(str(settings.run))
    record = read_history(folder)
    if record["state"] == "running" and time.time() - record["updated"] > _SILENT_SECONDS:
        record["state"] = "silent"
    return summary(record, folder.location, fails=False)


def summary(record: dict[str, Any], folder: str, fails: bool = True) -> Result:
    jobs = record["jobs"]
    states = Counter(job["state"] for job in jobs)
    scores = {
        job["name"]: Scores({name: Metric(**own) for name, own in job["metrics"].items()}, job["count"])
        for job in jobs
        if job["state"] == "done" and record["state"] != "planned"
    }
    details = {
        "state": record["state"],
        "states": dict(states),
        "workers": record.get("workers", {}),
        "jobs": jobs,
    }
    if record["state"] == "planned":
        details["tokens"] = sum(job.get("tokens", 0) for job in jobs)
    return Result(
        {},
        len(jobs),
        settings={"plan": record.get("plan")},
        groups=scores,
        details=details,
        notes=list(_notes(record, states, details.get("tokens"))),
        folder=folder,
        exit_status=int(fails and "failed" in states),
        _read=lambda: results.as_table(jobs, _COLUMNS),
    )


def _notes(record: dict[str, Any], states: Counter[str], tokens: int | None) -> Iterator[str]:
    for job in record["jobs"]:
        if job["state"] == "failed":
            yield f"FAILED {job['name']}: {job['error']}"
        elif tokens is not None:
            cost = f", {job['tasks']:,} tasks, about {short(job['tokens'])} tokens" if "tasks" in job else ""
            yield f"{job['name']}: {job['state']}{cost}"
        elif job["state"] == record["state"] == "running":
            counts = (
                f"{name} {own['done']:,}"
                + (f" of {own['total']:,}" if own["total"] else "")
                + f" at {own['rate']:,.1f}/s"
                for name, own in job["progress"].items()
            )
            yield f"{job['name']}: {'; '.join(counts) or 'starting'}"
    yield f"{len(record['jobs'])} jobs: {', '.join(f'{count} {state}' for state, count in states.items())}."
    age = time.time() - record.get("updated", 0)
    if tokens is not None:
        yield f"About {short(tokens)} tokens to come, with every answer at its longest."
    elif record["state"] == "running":
        workers = "{replicas} replica(s) and {sandboxes} sandbox node(s), with {starting} more starting"
        yield (
            f"{age:.0f} s ago, it ran on {workers.format_map(record['workers'])}. {record['waits']}"
        ).rstrip()
    elif record["state"] in ("silent", "stopped"):
        yield f"Its driver was last seen {age:,.0f} s ago. The same command resumes."
