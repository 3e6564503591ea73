"""Grades a tiny example in the parent, so that no child repeats what Python sets up on first use."""

import marshal
import sys
from contextlib import suppress

from . import checks, compiling, suites
from .protocol import CompiledTests, Failure

_PROGRAM = "from typing import List\ndef first(items: List[int]):\n    return [item for item in items][:1]\n"
_TESTS = """
METADATA = {"kind": "toy"}
def check(candidate):
    assert candidate([1, -2.0]) == [1], "passes"
    assert abs(len(candidate(("a",)))) < 1, "fails"
"""
_TIMES = 2  # Python specializes code the second time that it runs


def grade_example() -> None:
    for _ in range(_TIMES):
        compiled_tests = CompiledTests(*marshal.loads(compiling.compile_tests(_TESTS, "", "first")))
        with suppress(Failure):
            suites.run_tests(_PROGRAM, compiled_tests.suite, compiled_tests.has_checks)
    checks.any_ran = False
    del sys.modules["solution"]
