"""Tries a problem's tests on a program that does nothing, to find those that cannot tell right from wrong."""

import builtins
from collections.abc import Callable

from ..schemas.problems import Problem, StdioTests
from .jail.protocol import NO_CHECK, UNUSABLE, CompiledTests
from .jail_process import Outcome

# Runs a program against the problem's tests.
Test = Callable[[str], Outcome]

_NO_CHECK_RUNS = "no check in them runs. Assert what the sample's function should return."
_EXIT_AT_ONCE = "__import__('os')._exit(0)"
# Its example is for tests that run whatever doctests a sample has.
_STUB = """
def __stand_in__(*arguments, **options):
    '''>>> pass'''
    {body}
for __name in {names!r}:
    globals().setdefault(__name, __stand_in__)
{entry_point} = __stand_in__
"""


class UnusableTests(Exception):
    """The tests can grade no sample. The message gives the cause and the fix."""


def are_weak(problem: Problem, compiled_tests: CompiledTests | None, test: Test) -> bool:
    """Return whether the tests pass a program that returns and prints nothing.

    `compiled_tests` is given for tests written as Python, which are refused if they can run no check.
    """
    if isinstance(problem.tests, StdioTests):
        return not any(expected.strip() for _, expected in problem.tests.cases)
    if compiled_tests is None:
        return test(_stub_program(problem, compiled_tests, "pass")).kind == "passed"
    if not compiled_tests.needs_stub_run:
        return False
    outcome = test(_stub_program(problem, compiled_tests, "pass"))
    if outcome.reason.startswith(UNUSABLE):
        raise UnusableTests(outcome.reason.removeprefix(UNUSABLE))
    # The assert may be in a library or in the prompt. And users cannot mend a published benchmark's tests.
    if not (compiled_tests.has_checks or _failed_an_assert(outcome) or problem.is_published):
        raise UnusableTests(_NO_CHECK_RUNS)
    # Other results might lead the tests to a check, but only if they call the program at all.
    if (
        outcome.reason == NO_CHECK
        and test(_stub_program(problem, compiled_tests, _EXIT_AT_ONCE)).reason == NO_CHECK
    ):
        raise UnusableTests(_NO_CHECK_RUNS)
    return outcome.kind == "passed"


def _failed_an_assert(outcome: Outcome) -> bool:
    return outcome.kind == "wrong answer" or outcome.reason.startswith("AssertionError")


def _stub_program(problem: Problem, compiled_tests: CompiledTests | None, body: str) -> str:
    """Return the prompt's code, plus a function with this body under every other name that the tests use."""
    names = [name for name in compiled_tests.names if not hasattr(builtins, name)] if compiled_tests else []
    entry_point = problem.entry_point if problem.entry_point.isidentifier() else "stand_in"
    prompt_code = compiled_tests.prompt_code if compiled_tests else ""
    return prompt_code + _STUB.format(body=body, names=names, entry_point=entry_point)
