"""A run folder's results, by model and evaluation."""

from functools import cache, partial
from typing import Any

from ...evaluators.verdicts.changes import Change, Scored, differences, pair
from ...evaluators.verdicts.items import KINDS, read_series
from ...schemas.errors import InputError
from ...storage.history import as_job, existing_folder, last_sweep

Job = dict[str, Any]


class Run:
    def __init__(self, location: str) -> None:
        """Take a run folder, or one of the JSON files under its results/."""
        root, mark, name = location.rpartition("results/")
        is_single = bool(mark) and name.endswith(".json")
        self.folder = existing_folder((root or ".") if is_single else location)
        self.result = cache(self._result)
        self._scored = cache(self._read)
        if is_single:
            name = mark + name.removesuffix(".json")
            self.record: dict[str, Any] = {"chosen": {}, "jobs": [as_job(name, self.result(name))]}
        else:
            self.record = last_sweep(self.folder)
        self.jobs: list[Job] = self.record["jobs"]
        self.models: dict[str, dict[str, Job]] = {}
        for job in self.jobs:
            if job["command"] in KINDS:
                self.models.setdefault(job["model"], {})[job["evaluation"]] = job

    def scored(self, job: Job) -> Scored:
        return self._scored(job["model"], job["result"])

    def leaked(self) -> set[str]:
        """Return the keys of the items that any `overlap` of this run found."""
        names = [job["result"] for job in self.jobs if job["command"] == "overlap" and job["state"] == "done"]
        tables = (self.folder.read_table(name, ["item_key", "leaked"]) for name in names)
        return {row["item_key"] for table in tables for row in table.to_pylist() if row["leaked"]}

    def _result(self, name: str) -> dict[str, Any]:
        if (found := self.folder.read_json(name)) is None:
            raise InputError(f"{self.folder.location} has no {name}.json")
        return found

    def _read(self, model: str, name: str) -> Scored:
        result = self.result(name)
        return Scored(model, result, read_series(result, partial(self.folder.read_table, name)))


def step(sides: dict[str, tuple[Scored, Scored]]) -> tuple[list[Change], list[dict[str, Any]]]:
    """Return the changes in these evaluations, and the settings that differ."""
    changes = [change for name, own in sides.items() for change in pair(name, *own)]
    return changes, [each for name, own in sides.items() for each in differences(name, *own)]
