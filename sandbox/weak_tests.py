"""Tries a problem's tests on a program that does nothing, to find those that cannot tell right from wrong."""

import builtins
from collections.abc import Callable

from ..schemas.problems import Problem, StdioTests
from .jail.wire import NO_CHECK, UNUSABLE, Survey
from .keeper import Outcome

# Runs a program against the problem's tests.
Test = Callable[[str], Outcome]

_NO_CHECK_RUNS = "no check in them runs. Assert what the sample's function should return."
_LEAVE = "__import__('os')._exit(0)"
# Its example is for tests that run whatever doctests a sample has.
_STAND_IN = """
def __stand_in__(*arguments, **options):
    '''>>> pass'''
    {body}
for __name in {names!r}:
    globals().setdefault(__name, __stand_in__)
{entry_point} = __stand_in__
"""


class UnusableTests(Exception):
    """No sample can be judged by them. The message gives the cause and the fix."""


def are_weak(problem: Problem, survey: Survey | None, test: Test) -> bool:
    """Return whether the tests pass a program that returns and prints nothing.

    `survey` is given for tests written as Python, which are refused if they can run no check.
    """
    if isinstance(problem.tests, StdioTests):
        return not any(expected.strip() for _, expected in problem.tests.cases)
    if survey is None:
        return test(_stand_in(problem, survey, "pass")).kind == "passed"
    if not survey.needs_trial:
        return False
    outcome = test(_stand_in(problem, survey, "pass"))
    if outcome.reason.startswith(UNUSABLE):
        raise UnusableTests(outcome.reason.removeprefix(UNUSABLE))
    # The assert may be in a library or in the prompt. And users cannot mend a published benchmark's tests.
    if not (survey.has_checks or _failed_an_assert(outcome) or problem.is_published):
        raise UnusableTests(_NO_CHECK_RUNS)
    # Other results might lead the tests to a check, but only if they call the program at all.
    if outcome.reason == NO_CHECK and test(_stand_in(problem, survey, _LEAVE)).reason == NO_CHECK:
        raise UnusableTests(_NO_CHECK_RUNS)
    return outcome.kind == "passed"


def _failed_an_assert(outcome: Outcome) -> bool:
    return outcome.kind == "wrong answer" or outcome.reason.startswith("AssertionError")


def _stand_in(problem: Problem, survey: Survey | None, body: str) -> str:
    """Return the prompt's own code, with one function of that body for whatever else the tests name."""
    names = [name for name in survey.names if not hasattr(builtins, name)] if survey else []
    entry_point = problem.entry_point if problem.entry_point.isidentifier() else "stand_in"
    given = survey.given_code if survey else ""
    return given + _STAND_IN.format(body=body, names=names, entry_point=entry_point)
