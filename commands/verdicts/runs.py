"""A run folder's results, by model and evaluation."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from ...evaluators.significance.changes import Change, Scored, differences, pair
from ...evaluators.significance.series import KINDS, read_series
from ...schemas.errors import InputError
from ...storage.history import Job, existing_folder, read_history
from ...storage.inputs import Source, local_files, sources_of
from ...storage.saved_results import SavedResult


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
            job = SavedResult(self.folder, name, self.result(name)).as_job()
            self.record: dict[str, Any] = {"chosen": {}, "jobs": [job]}
        else:
            self.record = read_history(self.folder)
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

    def input_files(self) -> Iterator[str]:
        """Return the files on this machine that the folder's results were made from."""
        sources, plan = set[Source](), {"plan": self.record.get("plan")}
        for name in self.folder.names("results", "json"):
            saved = SavedResult(self.folder, name, self.result(name))
            for source in sources_of(saved.settings | plan):
                sources |= {source, source._replace(path=saved.full_path(source.path))}
        return local_files(sources)

    def _result(self, name: str) -> dict[str, Any]:
        if (found := self.folder.read_json(name)) is None:
            raise InputError(f"{self.folder.location} has no {name}.json")
        return found

    def _read(self, model: str, name: str) -> Scored:
        result = self.result(name)
        return Scored(model, result, read_series(result, partial(self.folder.read_table, name)))


def match(ours: dict[str, Scored], theirs: dict[str, Scored]) -> dict[str, str]:
    """Return their name for each evaluation of ours that they have too. The items count before the name."""
    our_items, their_items = ({name: _items(own) for name, own in side.items()} for side in (ours, theirs))
    found = {name: name for name in ours if our_items[name] == their_items.get(name)}
    for name in ours:
        free = (other for other in theirs if other not in found.values())
        if name not in found and (same := [other for other in free if their_items[other] == our_items[name]]):
            found[name] = same[0]
    found |= {name: name for name in ours if name in theirs and name not in (*found, *found.values())}
    return {name: found[name] for name in ours if name in found}


def _items(scored: Scored) -> tuple[str, set[str]]:
    return KINDS[scored.result["command"]], {key for series in scored.series for key in series.keys}


def step(sides: dict[str, tuple[Scored, Scored]]) -> tuple[list[Change], list[dict[str, Any]]]:
    """Return the changes in these evaluations, and the settings that differ."""
    changes = [change for name, own in sides.items() for change in pair(name, *own)]
    return changes, [each for name, own in sides.items() for each in differences(name, *own)]
