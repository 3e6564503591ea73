"""Runs unittest's cases, and sees the failures of those that the tests run through a runner of their own."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import checks
from .protocol import Failure

# Python 3.12 removed these, and many tests are older.
_OLD_NAMES = {
    "assert_": "assertTrue",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertAlmostEquals": "assertAlmostEqual",
    "assertNotAlmostEquals": "assertNotAlmostEqual",
    "assertRegexpMatches": "assertRegex",
    "assertNotRegexpMatches": "assertNotRegex",
    "assertRaisesRegexp": "assertRaisesRegex",
}
_started: set[tuple[type, str]] = set()


def prepare() -> None:
    """Make any runner raise the first failure, where it would only count it."""
    import unittest

    for old, new in _OLD_NAMES.items():
        setattr(unittest.TestCase, old, getattr(unittest.TestCase, new))
    vars(unittest)["makeSuite"] = unittest.defaultTestLoader.loadTestsFromTestCase
    setattr(unittest.TestCase, "_callTestMethod", _call_test)  # noqa: B010 - private, so mypy knows none
    for name, method in _RESULT_METHODS.items():
        setattr(unittest.TestResult, name, method)


def run(module: ModuleType, plain_tests: list[Callable[[], object]]) -> None:
    import unittest

    suite = unittest.TestLoader().loadTestsFromModule(module)
    suite.addTests(map(unittest.FunctionTestCase, plain_tests))
    unittest.TestSuite(_not_started(suite)).run(unittest.TestResult())


def _not_started(suite: Any) -> list[Any]:
    if hasattr(suite, "__iter__"):
        return [case for part in suite for case in _not_started(part)]
    return [] if (type(suite), suite.id()) in _started else [suite]


def _call_test(case: Any, method: Callable[[], object]) -> None:
    _started.add((type(case), case.id()))
    checks.call(method)


def _raise(result: object, case: object, error: Any) -> None:
    raise error[1]


def _raise_from_subtest(result: object, case: object, subtest: object, error: Any) -> None:
    if error:
        raise error[1]


def _unexpected_success(result: object, case: object) -> None:
    raise Failure("wrong answer", f"{case} was expected to fail")


_RESULT_METHODS: dict[str, Callable[..., None]] = {
    "addError": _raise,
    "addFailure": _raise,
    "addSubTest": _raise_from_subtest,
    "addUnexpectedSuccess": _unexpected_success,
}
