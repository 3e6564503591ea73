"""A run folder's results, by model and evaluation."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from ...evaluators.significance.changes import Change, Evaluation, differences, pair
from ...evaluators.significance.series import KINDS, ReadColumns, read_series
from ...schemas.errors import InputError
from ...storage.inputs import Source, local_files, sources_of
from ...storage.scores import read_scores
from .history import Job, existing_folder, read_history
from .saved_results import SavedResult


class Run:
    def __init__(self, location: str) -> None:
        """Take a run folder, or one of the JSON files under its results/."""
        root, results, file_name = location.rpartition("results/")
        is_one_result = bool(results) and file_name.endswith(".json")
        self.folder = existing_folder((root or ".") if is_one_result else location)
        self.result = cache(self._read_result)
        self._evaluation = cache(self._read_evaluation)
        if is_one_result:
            name = results + file_name.removesuffix(".json")
            job = SavedResult(self.folder, name, self.result(name)).as_job()
            self.record: dict[str, Any] = {"chosen": {}, "jobs": [job]}
        else:
            self.record = read_history(self.folder)
        self.jobs: list[Job] = self.record["jobs"]
        self.models: dict[str, dict[str, Job]] = {}
        for job in self.jobs:
            if job["command"] in KINDS:
                self.models.setdefault(job["model"], {})[job["evaluation"]] = job

    def evaluation(self, job: Job) -> Evaluation:
        return self._evaluation(job["model"], job["result"])

    def score_reader(self, result_name: str) -> ReadColumns:
        return partial(read_scores, self.folder, result_name)

    def leaked(self) -> set[str]:
        """Return the keys of the items that any `overlap` of this run found."""
        names = [job["result"] for job in self.jobs if job["command"] == "overlap" and job["state"] == "done"]
        tables = (self.folder.read_table(name, ["item_key", "leaked"]) for name in names)
        return {row["item_key"] for table in tables for row in table.to_pylist() if row["leaked"]}

    def input_files(self) -> Iterator[str]:
        """Return the files on this machine that the folder's results were made from."""
        sources: set[Source] = set()
        for name in self.folder.names("results", "json"):
            saved = SavedResult(self.folder, name, self.result(name))
            for source in sources_of(saved.settings | {"plan": self.record.get("plan")}):
                sources |= {source, source._replace(path=saved.full_path(source.path))}
        return local_files(sources)

    def _read_result(self, name: str) -> dict[str, Any]:
        result = self.folder.read_json(name)
        if result is None:
            raise InputError(f"{self.folder.location} has no {name}.json")
        return result

    def _read_evaluation(self, model: str, name: str) -> Evaluation:
        result = self.result(name)
        series = read_series(result, self.score_reader(name), partial(self.folder.read_table, name))
        return Evaluation(model, result, series)


def match_evaluations(ours: dict[str, Evaluation], theirs: dict[str, Evaluation]) -> dict[str, str]:
    """Return their name for each evaluation of ours that they have too. The items count before the name."""
    our_items = {name: _items(evaluation) for name, evaluation in ours.items()}
    their_items = {name: _items(evaluation) for name, evaluation in theirs.items()}
    matches = {name: name for name in ours if our_items[name] == their_items.get(name)}
    for name in ours:
        for other in theirs:
            if (
                name not in matches
                and other not in matches.values()
                and their_items[other] == our_items[name]
            ):
                matches[name] = other
    for name in ours:
        if name in theirs and name not in matches and name not in matches.values():
            matches[name] = name
    return {name: matches[name] for name in ours if name in matches}


def _items(evaluation: Evaluation) -> tuple[str, set[str]]:
    keys = {key for series in evaluation.series for key in series.keys}
    return KINDS[evaluation.result["command"]], keys


def changes_in(pairs: dict[str, tuple[Evaluation, Evaluation]]) -> tuple[list[Change], list[dict[str, Any]]]:
    """Return the changes in these evaluations, and the settings that differ."""
    changes: list[Change] = []
    different_settings: list[dict[str, Any]] = []
    for name, (before, after) in pairs.items():
        changes += pair(name, before, after)
        different_settings += differences(name, before, after)
    return changes, different_settings
