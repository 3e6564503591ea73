"""A result in a run folder, and what it is a result of."""

import os
from functools import cached_property
from typing import Any

from ...evaluators.catalogue import is_named
from ...schemas.errors import Damaged
from ...schemas.rows import as_list
from ...storage.run_folder import RunFolder
from ...storage.streams import split_name

_INPUTS = ("benchmark", "corpus", "file", "runs", "data", "curves", "references")  # the first names a result
_SAME_KIND_AS = {"execute": "code", "score": "bench"}
_KEY_COLUMNS = {
    "code": "problem_key",
    "execute": "problem_key",
    "perplexity": "text_key",
    "bench": "item_key",
    "score": "item_key",
    "cloze": "item_key",
}


class SavedResult:
    def __init__(self, folder: RunFolder, name: str, result: dict[str, Any]) -> None:
        self._folder, self.name, self._result = folder, name, result
        self.settings: dict[str, Any] = result["settings"]
        self.written: float = result.get("written", 0)
        self.first_written: float = result.get("first_written", self.written)
        self.command: str = result["command"]
        self.kind = _SAME_KIND_AS.get(self.command, self.command)
        self.inputs = [str(path) for key in _INPUTS for path in as_list(self.settings.get(key) or [])]

    @property
    def model(self) -> str:
        """A file of samples, replies or predictions stands for its model. A study has none."""
        if self.command == "score" and self.settings["replies"] is None:  # they were rows in memory
            return f"replies {self.settings['content'][:6]}"
        if self.command in ("execute", "score", "similarity"):
            files = (self.settings.get(name) for name in ("samples", "replies", "pairs"))
            return str(next(filter(None, files), self.command))
        if self.settings.get("weights") and self.command != "prune":
            return str(self.settings["model"])
        return ""

    def full_path(self, path: object) -> str:
        """Where a path in the settings leads, from the directory that the command ran in."""
        if "://" in (path := str(path)) or is_named(path):
            return path.rstrip("/")
        start = os.getcwd()
        if "directory" in self._result:
            start = os.path.join(
                os.path.realpath(os.path.expanduser(self._folder.location)), self._result["directory"]
            )
        return os.path.normpath(os.path.join(start, os.path.expanduser(path)))

    @cached_property
    def full_inputs(self) -> list[str]:
        return list(map(self.full_path, self.inputs))

    def has_input_of(self, other: SavedResult) -> bool:
        """One relative path can mean two files, or one file of a project that has moved. The items tell."""
        if (self.kind, self.settings.get("field")) != (other.kind, other.settings.get("field")):
            return False
        if self.full_inputs == other.full_inputs:
            return True
        if list(map(os.path.normpath, self.inputs)) != list(map(os.path.normpath, other.inputs)):
            return False
        knows_directories = "directory" in self._result and "directory" in other._result
        return not knows_directories or self._item_keys == other._item_keys

    def as_job(self, label: str | None = None) -> dict[str, Any]:
        """Return it in the form of a sweep's job. The label is by default the input's name."""
        if label is None:
            has_label = self.inputs and self.command != "similarity"
            label = split_name(self.inputs[0].rstrip("/"))[0] if has_label else ""
        evaluation = f"{self.kind} {label}".strip()
        job = {"name": evaluation, "command": self.command, "evaluation": evaluation}
        if self.model:
            job |= {"name": f"{self.model}: {evaluation}", "model": self.model, "stage": ""}
        return job | {"state": "done", "written": self.written} | self.scores()

    def scores(self) -> dict[str, Any]:
        return {"result": self.name, "metrics": self._result["metrics"], "count": self._result["count"]}

    @cached_property
    def _item_keys(self) -> set[str]:
        if not (column := _KEY_COLUMNS.get(self.command)):
            return set()
        try:
            return set(self._folder.read_table(self.name, [column])[column].to_pylist())
        except Damaged:  # it then replaces no other result, and whatever reads its scores names the damage
            return {self.name}
