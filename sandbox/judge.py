"""Turns a program into jobs for a jail, and their outcomes into a verdict."""

import marshal
import struct
import threading
from collections.abc import Callable
from functools import partial

from ..schemas.errors import InputError
from ..schemas.grading import WEAK_TESTS, Cache, Limits, Program, Verdict
from ..schemas.problems import CallTests, CodeTests, Problem, StdioTests
from . import output
from .jail.wire import FILE_ATTRIBUTES, SCRATCH_BYTES, UNUSABLE, Survey
from .keeper import Job, Outcome
from .memory_files import SharedFile
from .needs import adaptations_for
from .weak_tests import UnusableTests, are_weak

# Runs a job in a jail that has these packages.
Run = Callable[[Job, tuple[str, ...]], Outcome]

_REFERENCE_FACTOR = 4
_REFERENCE_SECONDS = 120.0
_EXTRACT_SECONDS = 10.0
_PREPARE_BYTES = 8 << 30
_SUITE_BYTES = 1 << 30
_SECONDS = struct.Struct("d")


class Judge:
    """Grades the samples of one problem. Its methods run on many threads, each with its own `run`."""

    def __init__(self, problem: Problem, limits: Limits, run: Run, cache: Cache | None) -> None:
        self._problem, self._limits = problem, limits
        self._declared = {*limits.packages, *problem.packages}
        self._seconds, self._calibrated, self._lock = limits.cpu_seconds, False, threading.Lock()
        tests = problem.tests
        self._adaptations = adaptations_for(_code_of(tests), problem.is_published)
        if self._declared:  # their code may need it
            self._adaptations.add(FILE_ATTRIBUTES)
        self._difference = output.word_difference if problem.is_published else output.line_difference
        self._survey: Survey | None = None
        self._tests_use_numpy = "numpy" in _code_of(tests)
        self._tolerance = output.tolerance_of(tests) if isinstance(tests, StdioTests) else 0.0
        self.size = 0  # of the prepared tests, in bytes
        if isinstance(tests, CodeTests):
            job = _preparation("compile_tests", tests.source, problem.prompt, problem.entry_point)
            self._survey = Survey(*marshal.loads(self._prepare(job, "", run).value))
            self.size = len(self._survey.suite)
        elif isinstance(tests, CallTests):
            self._record(tests, run, cache)
        try:
            self._is_weak = are_weak(
                problem, self._survey, partial(self._test, seconds=self._seconds, run=run)
            )
        except UnusableTests as error:
            raise self._refusal(UNUSABLE + str(error)) from None

    def grade(self, program: Program, run: Run) -> Verdict:
        problem, source, solution = self._problem, program.text, None
        if program.form == "completion":
            source = problem.prompt + source
        elif program.form == "reply":
            arguments = (source, problem.prompt, problem.entry_point, isinstance(problem.tests, StdioTests))
            found = run(Job("extract", arguments, _EXTRACT_SECONDS, self._limits.memory_mb << 20), ())
            if found.kind != "passed":
                return self._verdict(found, "")
            source = solution = found.value.decode()
        seconds = self._seconds
        outcome = self._test(source, seconds, run)
        if outcome.kind == "timeout" and self._calibrate(run) > seconds:
            outcome = self._test(source, self._seconds, run)
        if self._survey and self._survey.infers_entry_point and outcome.reason.startswith(UNUSABLE):
            raise self._refusal(outcome.reason)
        return self._verdict(outcome, solution)

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"Problem {self._problem.task_id}: {cause}")

    def _verdict(self, outcome: Outcome, solution: str | None) -> Verdict:
        has_base = getattr(self._problem.tests, "base_count", None) is not None
        base_passed = outcome.base_passed if has_base else None
        reason = f"{outcome.reason} {WEAK_TESTS}".lstrip() if self._is_weak else outcome.reason
        return Verdict(outcome.kind, reason, outcome.cpu_seconds, base_passed, solution)

    def _record(self, tests: CallTests, run: Run, cache: Cache | None) -> None:
        """A reference takes up to seconds to give its outputs, so they are cached, followed by that time."""
        reference, is_given = self._problem.reference or "", tests.outputs is not None
        key = Program(self._problem, reference).key(Limits(packages=self._limits.packages))
        recording = cache.get(key) if cache and not is_given else None
        if recording is None:
            job = _preparation("record_calls", reference, vars(tests), self._problem.entry_point)
            outcome = self._prepare(job._replace(adaptations=self._adapted(reference)), reference, run)
            recording = outcome.value + _SECONDS.pack(outcome.cpu_seconds)
            if cache and not is_given:
                cache.put(key, recording)
        if not is_given:
            self._allow_for(*_SECONDS.unpack(recording[-_SECONDS.size :]))
        self._recording, self.size = SharedFile(recording), len(recording)

    def _prepare(self, job: Job, source: str, run: Run) -> Outcome:
        outcome = run(job, self._packages(source))
        if outcome.kind != "passed":
            part = "tests or the reference solution" if source else "tests"
            raise self._refusal(f"the {part} cannot be used: {outcome.reason}")
        return outcome

    def _calibrate(self, run: Run) -> float:
        """Time the reference solution. Few problems need it, so it waits for the first timeout."""
        with self._lock:
            if not self._calibrated and self._problem.reference is not None:
                outcome = self._test(self._problem.reference, _REFERENCE_SECONDS / _REFERENCE_FACTOR, run)
                self._allow_for(outcome.cpu_seconds if outcome.kind == "passed" else 0)
        return self._seconds

    def _allow_for(self, reference_seconds: float) -> None:
        self._seconds, self._calibrated = max(self._seconds, _REFERENCE_FACTOR * reference_seconds), True

    def _packages(self, source: str) -> tuple[str, ...]:
        """A parent with numpy in it forks more slowly, so only code that names it gets one."""
        packages = set(self._declared)
        if packages or self._tests_use_numpy or "numpy" in source:
            packages.add("numpy")
        if self._survey and self._survey.uses_pytest:
            packages.add("pytest")
        return tuple(sorted(packages))

    def _adapted(self, source: str) -> tuple[str, ...]:
        return tuple(self._adaptations | adaptations_for(source, self._problem.is_published))

    def _test(self, source: str, seconds: float, run: Run) -> Outcome:
        tests, memory, packages = self._problem.tests, self._limits.memory_mb << 20, self._packages(source)
        memory += 3 * self.size
        job = partial(Job, cpu_seconds=seconds, memory_bytes=memory, adaptations=self._adapted(source))
        if self._survey:
            return run(job("run_tests", (source, self._survey.suite, self._survey.has_checks)), packages)
        if not isinstance(tests, StdioTests):
            return run(job("run_calls", (source,), shared=self._recording), packages)
        slowest = 0.0
        for number, (stdin, expected) in enumerate(tests.cases, 1):
            room = max(SCRATCH_BYTES, 4 * len(expected))
            case = job("run_script", (source,), file_bytes=room, stdin=stdin.encode(errors="replace"))
            outcome = run(case, packages)
            if outcome.kind != "passed":
                return outcome._replace(reason=f"case {number}: {outcome.reason}")
            if wrong := self._difference(outcome.value.decode(errors="replace"), expected, self._tolerance):
                return Outcome("wrong answer", f"case {number}: {wrong}", outcome.cpu_seconds)
            slowest = max(slowest, outcome.cpu_seconds)
        return Outcome("passed", "", slowest)


def _code_of(tests: CodeTests | CallTests | StdioTests) -> str:
    if isinstance(tests, StdioTests):
        return ""
    return tests.source if isinstance(tests, CodeTests) else tests.accept


def _preparation(name: str, *arguments: object) -> Job:
    return Job(name, arguments, _REFERENCE_SECONDS, _PREPARE_BYTES, _SUITE_BYTES)
