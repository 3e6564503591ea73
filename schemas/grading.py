"""Programs, verdicts and the protocol of a sandbox."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from .keys import digest, text_key
from .problems import Problem
from .workers import Worker

# Raise this when a change to extraction or to the jail can change a verdict, so that runs grade again.
GRADER_VERSION = 3

Kind = Literal[
    "passed", "wrong answer", "syntax error", "runtime error", "timeout", "out of memory", "early exit"
]
# A completion continues the prompt, a solution is a whole program, and a reply has code somewhere in it.
Form = Literal["completion", "solution", "reply"]
# Ends the reason of each verdict that such tests gave.
WEAK_TESTS = "(these tests pass a program that does nothing)"


@dataclass(frozen=True)
class Limits:
    cpu_seconds: float = 3.0
    memory_mb: int = 2048
    packages: tuple[str, ...] = ()

    @cached_property
    def key(self) -> str:
        return digest(GRADER_VERSION, sys.version_info[:2], self.cpu_seconds, self.memory_mb, self.packages)


class Program(NamedTuple):
    problem: Problem
    text: str
    form: Form = "completion"

    def key(self, limits: Limits) -> str:
        return text_key(f"{limits.key} {self.problem.grading_key} {self.form} {self.text}")


class Verdict(NamedTuple):
    kind: Kind
    reason: str = ""
    cpu_seconds: float = 0.0
    base_passed: bool | None = None  # on the original tests of HumanEval+ or MBPP+
    solution: str | None = None  # the program that was taken from a reply

    @property
    def passed(self) -> bool:
        return self.kind == "passed"

    @property
    def has_weak_tests(self) -> bool:
        return self.reason.endswith(WEAK_TESTS)

    def program(self, sample: str) -> str:
        """Return the program that was tested, given the sample's text."""
        return sample if self.solution is None else self.solution

    @property
    def result(self) -> str:
        """The verdict as human-eval words it."""
        if self.kind == "timeout":
            return "timed out"
        return "passed" if self.passed else f"failed: {self.kind}: {self.reason}"


class Cache(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


class Sandbox(Worker[Program, Verdict], Protocol):
    """Grades programs. A fault of the sandbox is the future's exception, never a verdict."""

    @property
    def layers(self) -> tuple[str, ...]:
        """The isolation layers that held when they were probed."""
