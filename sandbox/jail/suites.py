"""Runs tests written as Python against a sample. compiling.py has prepared them."""

import marshal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

from . import checks, programs, with_doctest, with_pytest, with_unittest
from .instrumenting import CHECKED, STOP, VET, VET_EXPECTED
from .vetting import vet
from .wire import NO_CHECK, UNUSABLE, Failure

_FAILED = "Failed"  # what pytest.fail and pytest.raises raise


class Suite(NamedTuple):
    code: CodeType
    source: str
    entry_point: str
    calls_check: bool  # the tests define a `check` and leave it uncalled
    takes_candidate: bool  # it has a parameter for the sample's function
    helpers: set[str]  # named like tests, but not to be collected
    collects: bool  # there may be test functions or classes
    uses_pytest: bool
    uses_unittest: bool
    uses_threads: bool
    uses_doctest: bool
    examples: list[str]  # docstrings
    wildcards: frozenset[str]  # the tests' own names, if they have values like `mock.ANY`


class _Stop(SystemExit):
    """The tests called `exit`."""


def run_tests(source: str, compiled: bytes, must_check: bool) -> None:
    suite = Suite(*marshal.loads(compiled))
    namespace = programs.load(source)
    try:
        _run(suite, namespace)
        if checks.failed_in_threads:
            raise checks.failed_in_threads[0]
    except BaseException as error:
        line = checks.tests_line(error)
        if line is None:
            raise
        if isinstance(error, (AssertionError, _Stop)) or type(error).__name__ == _FAILED:
            raise Failure("wrong answer", _lines(suite.source)[line - 1].strip()) from None
        if not checks.is_skip(error):
            raise
    if must_check and not checks.any_ran:
        raise Failure("wrong answer", NO_CHECK)


def _lines(source: str) -> list[str]:
    return source.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _run(suite: Suite, namespace: dict[str, Any]) -> None:
    sample = namespace.copy()
    candidate = partial(_candidate, sample, suite.entry_point)
    arguments = [candidate()] if suite.takes_candidate else []
    vet_expected = partial(vet, allowed={"_ANY", *suite.wildcards}) if suite.wildcards else vet
    namespace |= {VET: vet, VET_EXPECTED: vet_expected, CHECKED: checks.checked, STOP: _stop}
    if suite.uses_unittest:
        with_unittest.prepare()
    if suite.uses_threads:
        checks.watch_threads()
    if suite.uses_doctest:
        with_doctest.prepare()
    _until_stop(partial(exec, suite.code, namespace))
    if suite.calls_check:
        check = namespace["check"]
        namespace["check"] = sample.get("check", check)  # the sample may have a `check` of its own
        _until_stop(partial(checks.call, check, *arguments))
    if suite.examples:
        with_doctest.run(suite.examples, namespace)
    if not suite.collects:
        return
    module = _tests_module(namespace, sample, suite.helpers)
    if suite.uses_pytest:
        with_pytest.run(module, candidate)
    elif suite.uses_unittest:
        with_unittest.run(module, list(_plain_tests(module)))
    else:
        for test in _plain_tests(module):
            test()


def _candidate(sample: dict[str, Any], entry_point: str) -> Any:
    if entry_point:
        return programs.function(sample, entry_point)
    public = [value for name, value in sample.items() if not name.startswith("_")]
    functions = {id(value): value for value in public if callable(value) and _is_defined_here(value)}
    if not functions:
        raise Failure("runtime error", "the program defines no function")
    if len(functions) > 1:
        cause = "they do not say which of a sample's functions to check. Give an entry_point."
        raise Failure("runtime error", UNUSABLE + cause)
    return functions.popitem()[1]


def _is_defined_here(value: object) -> bool:
    return getattr(value, "__module__", None) == "solution"


def _stop(status: object = None) -> NoReturn:
    raise _Stop(status)


def _until_stop(work: Callable[[], object]) -> None:
    try:
        work()
    except _Stop as stop:
        if stop.code:
            raise


def _tests_module(namespace: dict[str, Any], sample: dict[str, Any], helpers: set[str]) -> ModuleType:
    """Return what the tests defined. They share a namespace with the sample, whose own tests do not count."""
    module, from_sample = ModuleType("tests"), set(map(id, sample.values()))
    for name, value in namespace.items():
        if id(value) not in from_sample and not name.startswith("__") and not _is_decoy(name, value, helpers):
            setattr(module, name, value)
    return module


def _is_decoy(name: str, value: object, helpers: set[str]) -> bool:
    """Whether a collector would take for a test what is none."""
    if _is_unittest_case(value):
        return False
    if isinstance(value, type):
        holds_tests = any(member.lower().startswith("test") for member in dir(value))
        return name in helpers or not holds_tests or not _is_defined_here(value)
    return name.startswith("test") and callable(value) and (name in helpers or not _is_defined_here(value))


def _is_unittest_case(value: object) -> bool:
    unittest = sys.modules.get("unittest")
    return unittest is not None and isinstance(value, type) and issubclass(value, unittest.TestCase)


def _plain_tests(module: ModuleType) -> Iterator[Callable[[], None]]:
    for name, value in vars(module).items():
        if isinstance(value, FunctionType) and name.startswith("test"):
            if value.__code__.co_argcount == len(value.__defaults__ or ()):
                yield _as_test(name, partial(checks.call, value))
        elif isinstance(value, type) and not _is_unittest_case(value):
            for member in vars(value):
                if member.startswith("test") and callable(getattr(value, member)):
                    yield _as_test(member, partial(_call_method, value, member))


def _call_method(owner: type, name: str) -> None:
    checks.call(getattr(owner(), name))


def _as_test(name: str, work: Callable[[], None]) -> Callable[[], None]:
    vars(work)["__name__"] = name  # unittest asks for one
    return work
