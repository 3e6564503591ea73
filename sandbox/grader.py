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
from .jail.protocol import FILE_ATTRIBUTES, SCRATCH_BYTES, UNUSABLE, CompiledTests
from .jail_process import Job, Outcome
from .memory_files import SharedFile
from .needs import adaptations_for
from .weak_tests import UnusableTests, are_weak

# Runs a job in a jail that has these packages.
Run = Callable[[Job, tuple[str, ...]], Outcome]

_REFERENCE_FACTOR = 4  # a sample may take this many times as long as the reference solution
_REFERENCE_SECONDS = 120.0
_EXTRACT_SECONDS = 10.0
_PREPARE_BYTES = 8 << 30
_SUITE_BYTES = 1 << 30
_TESTS_MEMORY_FACTOR = 3  # the memory that loading the prepared tests takes is added to a sample's limit
_OUTPUT_FACTOR = 4  # a script may print this many times the expected output, if that is long
_PACKED_SECONDS = struct.Struct("d")


class ProblemGrader:
    """Grades the samples of one problem. Its methods run on many threads, each with a different `run`."""

    def __init__(self, problem: Problem, limits: Limits, run: Run, cache: Cache | None) -> None:
        self._problem = problem
        self._limits = limits
        self._declared_packages = {*limits.packages, *problem.packages}
        self._seconds = limits.cpu_seconds  # until the reference solution has been timed
        self._calibrated = False
        self._lock = threading.Lock()
        tests = problem.tests
        self._adaptations = adaptations_for(_code_of(tests), problem.is_published)
        if self._declared_packages:  # their code may need it
            self._adaptations.add(FILE_ATTRIBUTES)
        self._describe_difference = output.word_difference if problem.is_published else output.line_difference
        self._compiled_tests: CompiledTests | None = None
        self._tests_use_numpy = "numpy" in _code_of(tests)
        self._tolerance = output.tolerance_of(tests) if isinstance(tests, StdioTests) else 0.0
        self.size = 0  # of the prepared tests, in bytes
        if isinstance(tests, CodeTests):
            job = _preparation_job("compile_tests", tests.source, problem.prompt, problem.entry_point)
            self._compiled_tests = CompiledTests(*marshal.loads(self._prepare(job, "", run).value))
            self.size = len(self._compiled_tests.suite)
        elif isinstance(tests, CallTests):
            self._record_calls(tests, run, cache)
        test = partial(self._test, seconds=self._seconds, run=run)
        try:
            self._is_weak = are_weak(problem, self._compiled_tests, test)
        except UnusableTests as error:
            raise self._input_error(UNUSABLE + str(error)) from None

    def grade(self, program: Program, run: Run) -> Verdict:
        problem = self._problem
        source = program.text
        solution = None
        if program.form == "completion":
            source = problem.prompt + source
        elif program.form == "reply":
            arguments = (source, problem.prompt, problem.entry_point, isinstance(problem.tests, StdioTests))
            extracted = run(Job("extract", arguments, _EXTRACT_SECONDS, self._limits.memory_mb << 20), ())
            if extracted.kind != "passed":
                return self._verdict(extracted, "")
            source = solution = extracted.value.decode()
        seconds = self._seconds
        outcome = self._test(source, seconds, run)
        if outcome.kind == "timeout" and self._calibrate(run) > seconds:
            outcome = self._test(source, self._seconds, run)
        if (
            self._compiled_tests
            and self._compiled_tests.infers_entry_point
            and outcome.reason.startswith(UNUSABLE)
        ):
            raise self._input_error(outcome.reason)
        return self._verdict(outcome, solution)

    def _input_error(self, cause: str) -> InputError:
        return InputError(f"Problem {self._problem.task_id}: {cause}")

    def _verdict(self, outcome: Outcome, solution: str | None) -> Verdict:
        has_base = getattr(self._problem.tests, "base_count", None) is not None
        base_passed = outcome.base_passed if has_base else None
        reason = f"{outcome.reason} {WEAK_TESTS}".lstrip() if self._is_weak else outcome.reason
        return Verdict(outcome.kind, reason, outcome.cpu_seconds, base_passed, solution)

    def _record_calls(self, tests: CallTests, run: Run, cache: Cache | None) -> None:
        """Record the expected outputs. A reference's are slow to get, so they are cached with its time."""
        reference = self._problem.reference or ""
        has_outputs = tests.outputs is not None
        key = Program(self._problem, reference).key(Limits(packages=self._limits.packages))
        recording = cache.get(key) if cache and not has_outputs else None
        if recording is None:
            job = _preparation_job("record_calls", reference, vars(tests), self._problem.entry_point)
            outcome = self._prepare(
                job._replace(adaptations=self._adaptations_for(reference)), reference, run
            )
            recording = outcome.value + _PACKED_SECONDS.pack(outcome.cpu_seconds)
            if cache and not has_outputs:
                cache.put(key, recording)
        if not has_outputs:
            (reference_seconds,) = _PACKED_SECONDS.unpack(recording[-_PACKED_SECONDS.size :])
            self._extend_time_limit(reference_seconds)
        self._recording = SharedFile(recording)
        self.size = len(recording)

    def _prepare(self, job: Job, source: str, run: Run) -> Outcome:
        outcome = run(job, self._packages_for(source))
        if outcome.kind != "passed":
            part = "tests or the reference solution" if source else "tests"
            raise self._input_error(f"the {part} cannot be used: {outcome.reason}")
        return outcome

    def _calibrate(self, run: Run) -> float:
        """Time the reference solution, and return the new limit. Only a first timeout calls for this."""
        with self._lock:
            if not self._calibrated and self._problem.reference is not None:
                outcome = self._test(self._problem.reference, _REFERENCE_SECONDS / _REFERENCE_FACTOR, run)
                self._extend_time_limit(outcome.cpu_seconds if outcome.kind == "passed" else 0)
        return self._seconds

    def _extend_time_limit(self, reference_seconds: float) -> None:
        self._seconds = max(self._seconds, _REFERENCE_FACTOR * reference_seconds)
        self._calibrated = True

    def _packages_for(self, source: str) -> tuple[str, ...]:
        """A jail with numpy loaded forks more slowly, so only code that may need numpy gets one."""
        packages = set(self._declared_packages)
        if packages or self._tests_use_numpy or "numpy" in source:
            packages.add("numpy")
        if self._compiled_tests and self._compiled_tests.uses_pytest:
            packages.add("pytest")
        return tuple(sorted(packages))

    def _adaptations_for(self, source: str) -> tuple[str, ...]:
        return tuple(self._adaptations | adaptations_for(source, self._problem.is_published))

    def _test(self, source: str, seconds: float, run: Run) -> Outcome:
        tests = self._problem.tests
        packages = self._packages_for(source)
        memory = (self._limits.memory_mb << 20) + _TESTS_MEMORY_FACTOR * self.size
        job = partial(
            Job, cpu_seconds=seconds, memory_bytes=memory, adaptations=self._adaptations_for(source)
        )
        if self._compiled_tests:
            arguments = (source, self._compiled_tests.suite, self._compiled_tests.has_checks)
            return run(job("run_tests", arguments), packages)
        if not isinstance(tests, StdioTests):
            return run(job("run_calls", (source,), shared=self._recording), packages)
        slowest = 0.0
        for number, (stdin, expected) in enumerate(tests.cases, 1):
            file_bytes = max(SCRATCH_BYTES, _OUTPUT_FACTOR * len(expected))
            case = job("run_script", (source,), file_bytes=file_bytes, stdin=stdin.encode(errors="replace"))
            outcome = run(case, packages)
            if outcome.kind != "passed":
                return outcome._replace(reason=f"case {number}: {outcome.reason}")
            printed = outcome.value.decode(errors="replace")
            if difference := self._describe_difference(printed, expected, self._tolerance):
                return Outcome("wrong answer", f"case {number}: {difference}", outcome.cpu_seconds)
            slowest = max(slowest, outcome.cpu_seconds)
        return Outcome("passed", "", slowest)


def _code_of(tests: CodeTests | CallTests | StdioTests) -> str:
    if isinstance(tests, StdioTests):
        return ""
    return tests.source if isinstance(tests, CodeTests) else tests.accept


def _preparation_job(name: str, *arguments: object) -> Job:
    return Job(name, arguments, _REFERENCE_SECONDS, _PREPARE_BYTES, _SUITE_BYTES)
