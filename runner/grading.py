"""The stage that has each distinct program tested once, and keeps the verdicts."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from ..evaluators.tasks.code.benchmark import Benchmark
from ..schemas.grading import Form, Limits, Program, Sandbox, Verdict
from ..storage.ledger import Ledger
from ..storage.run_folder import RunFolder

Tag = tuple[str, int]  # a program's key, and its problem's position


class Grading:
    def __init__(self, benchmark: Benchmark, limits: Limits, ledger: Ledger) -> None:
        self.benchmark, self.limits, self.ledger = benchmark, limits, ledger
        self.samples = 0  # added so far
        self.untested = 0  # of those, how many wait for a verdict
        self.programs_run = 0
        self.backlog: deque[tuple[Tag, Program]] = deque()
        self._earlier: Iterator[tuple[int, str, Form, str, int]] | None = None
        self._copies: dict[str, int] = {}  # samples that wait, by the key of a program that is under way

    def add(self, position: int, problem: int, text: str, form: Form, fields: dict[str, Any]) -> str:
        program = Program(self.benchmark.problems[problem], text, form)
        key = program.key(self.limits)
        self.ledger.add_sample(position, problem, key, form, text, fields)
        self.samples += 1
        if self._earlier is not None and not self.ledger.has_verdict(key):
            self.untested += 1
            if self._claim(key, 1):
                self.backlog.append(((key, problem), program))
        return key

    def resume(self, folder: RunFolder, scope: str) -> None:
        """Take the folder's verdicts. What was added before and has none becomes this stage's first work."""
        self._folder, self._journal = folder, f"verdicts/{scope}"
        self.ledger.add_verdicts(folder.replay(self._journal))
        self.untested = self.ledger.count_untested()
        self._earlier = self.ledger.untested()

    def record_isolation(self, sandbox: Sandbox) -> None:
        self._folder.write_json(f"isolation/{self.limits.key}", {"layers": sandbox.layers})

    def isolation(self) -> list[str]:
        """Return the layers that held when this folder last tested under these limits."""
        return list((self._folder.read_json(f"isolation/{self.limits.key}") or {}).get("layers", ()))

    def take(self) -> tuple[Tag, Program] | None:
        for problem, key, form, text, copies in self._earlier or ():
            if self.ledger.has_verdict(key):  # two problems are alike, or a new sample got there first
                self.untested -= copies
            elif self._claim(key, copies):
                return (key, problem), Program(self.benchmark.problems[problem], text, form)
        return self.backlog.popleft() if self.backlog else None

    def done(self, tag: Tag, answer: Verdict) -> None:
        row = (tag[0], *answer)
        self._folder.append(self._journal, row)
        self.ledger.add_verdicts([row])
        self.untested -= self._copies.pop(tag[0])
        self.programs_run += 1

    def name(self, tag: Tag) -> str:
        return f"a test of {self.benchmark.problems[tag[1]].task_id}"

    def _claim(self, key: str, copies: int) -> bool:
        is_first = key not in self._copies
        self._copies[key] = self._copies.get(key, 0) + copies
        return is_first
