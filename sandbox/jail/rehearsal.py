"""Grades a toy in the warm parent, so that what Python sets up on first use is not set up in every child."""

import marshal
import sys
from contextlib import suppress

from . import checks, compiling, suites
from .wire import Failure, Survey

_PROGRAM = "from typing import List\ndef first(items: List[int]):\n    return [item for item in items][:1]\n"
_TESTS = """
METADATA = {"kind": "toy"}
def check(candidate):
    assert candidate([1, -2.0]) == [1], "passes"
    assert abs(len(candidate(("a",)))) < 1, "fails"
"""
_TIMES = 2  # Python specializes code the second time that it runs


def rehearse() -> None:
    for _ in range(_TIMES):
        survey = Survey(*marshal.loads(compiling.compile_tests(_TESTS, "", "first")))
        with suppress(Failure):
            suites.run_tests(_PROGRAM, survey.suite, survey.has_checks)
    checks.any_ran = False
    del sys.modules["solution"]
