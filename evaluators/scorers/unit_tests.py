"""Grades a program by running its problem's tests in a sandbox."""

import platform
from collections.abc import Callable
from typing import Any

from ... import __version__
from ...schemas.evaluation import Output
from ...schemas.grading import Limits, Program, Sandbox, Verdict
from ...schemas.problems import Problem
from ...storage.run_folder import RunFolder


class UnitTests:
    journal: str | None = "verdicts"
    progress_label = "tested"

    def __init__(
        self, limits: Limits, open_sandbox: Callable[[], Sandbox], folder: Callable[[], RunFolder]
    ) -> None:
        """Both functions are called only when needed."""
        self._limits, self._open_sandbox, self._folder = limits, open_sandbox, folder
        self._isolation_record = f"isolation/{limits.key}"

    def key(self, item: Problem, output: Output) -> str:
        return self.request(item, output).key(self._limits)

    def request(self, item: Problem, output: Output) -> Program:
        return Program(item, output.text, output.form)

    def start(self) -> Sandbox:
        self._sandbox = self._open_sandbox()
        return self._sandbox

    def wait_until_ready(self) -> None:
        self._folder().write_json(self._isolation_record, {"layers": self._sandbox.layers})

    def decode(self, answer: tuple[Any, ...]) -> Verdict:
        return Verdict._make(answer)

    def describe(self) -> dict[str, Any]:
        """The isolation layers are those that held when this run folder last tested under these limits."""
        record = self._folder().read_json(self._isolation_record) or {}
        return {
            "isolation": list(record.get("layers", ())),
            "stagewise": __version__,
            "python": platform.python_version(),
        }
