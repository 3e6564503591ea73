"""A code problem and the three kinds of tests that it can have."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .keys import digest


@dataclass(frozen=True)
class CodeTests:
    """Python source: a `check(candidate)` function, plain asserts, or test functions and classes."""

    source: str


@dataclass(frozen=True)
class CallTests:
    """Argument lists for the entry point, and how to judge what it returns."""

    inputs: str  # a JSON list of argument lists, parsed only in the jail
    outputs: str | None = None  # a JSON list; None takes them from the reference solution
    tolerance: float = 0.0
    base_count: int | None = None  # the first so many inputs are the original benchmark's
    shapes: tuple[str, ...] = ()  # Python types that JSON lost; see sandbox/jail/calls.py
    accept: str = "same(got, want)"  # an expression over got, want, args and tolerance
    prelude: str = ""  # imports that the benchmark gives every solution


@dataclass(frozen=True)
class StdioTests:
    """Pairs of standard input and expected standard output."""

    cases: tuple[tuple[str, str], ...]
    tolerance: float = 1e-6


@dataclass(frozen=True, eq=False)
class Problem:
    task_id: str | int
    tests: CodeTests | CallTests | StdioTests
    prompt: str = ""  # code that a completion continues
    description: str = ""  # the task in words, where there is no such code
    entry_point: str = ""
    reference: str | None = None  # a whole program
    packages: tuple[str, ...] = ()
    family: str = ""  # the prefix that other tools put before a numeric id: Mbpp/2
    fields: dict[str, Any] = field(default_factory=dict)  # the row without its tests and solutions
    is_published: bool = False  # a published benchmark's problem is graded by its publishers' rules

    @cached_property
    def key(self) -> str:
        """The problem's content, by which the results of two runs are paired."""
        return digest(self.tests, self.prompt, self.entry_point, self.reference, self.packages)

    @cached_property
    def grading_key(self) -> str:
        """Covers all that a verdict depends on."""
        return f"{self.key} {self.is_published}"
