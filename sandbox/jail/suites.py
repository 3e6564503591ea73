"""Runs tests written as Python against a sample. compiling.py has prepared them."""

import builtins
import marshal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

from . import checks, programs, with_doctest, with_pytest, with_unittest
from .equality import reject_fake_equality
from .instrumenting import CHECKED, FINISHED, GUARD, GUARD_EXPECTED, STOP
from .protocol import NO_CHECK, UNUSABLE, Failure

_FAILED = "Failed"  # what pytest.fail and pytest.raises raise


class Suite(NamedTuple):
    code: CodeType
    source: str
    entry_point: str
    calls_check: bool  # the tests define a `check` and leave it uncalled
    takes_candidate: bool  # it has a parameter for the sample's function
    helpers: set[str]  # named like tests, but not to be collected
    imports: dict[str, CodeType]  # the statement behind each name that they import
    imports_sample: bool  # as `solution`, so they were written as a module of their own
    patches_main: bool  # they name the sample's globals as `__main__.name`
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
    if suite.imports_sample or _imports_clash(suite.imports, sample):
        namespace = _separate_namespace(sample, suite.entry_point)
    if suite.patches_main:
        sys.modules["__main__"] = sys.modules["solution"]
    finished: set[str] = set()  # tests that the tests' own code has run
    guard_expected = (
        partial(reject_fake_equality, allowed={"_ANY", *suite.wildcards})
        if suite.wildcards
        else reject_fake_equality
    )
    namespace |= {
        GUARD: reject_fake_equality,
        GUARD_EXPECTED: guard_expected,
        CHECKED: checks.checked,
        STOP: _stop,
    }
    namespace[FINISHED] = finished.add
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
    # A test that ran may have a second name, such as the variable of the loop that ran it.
    ran = {id(namespace.get(name)) for name in finished}
    left_out = suite.helpers | {name for name, value in namespace.items() if id(value) in ran}
    module = _tests_module(namespace, sample, left_out)
    if suite.uses_pytest:
        with_pytest.run(module, candidate)
    elif suite.uses_unittest:
        with_unittest.run(module, list(_plain_tests(module)))
    else:
        for test in _plain_tests(module):
            test()


def _imports_clash(imports: dict[str, CodeType], sample: dict[str, Any]) -> bool:
    """Whether an import of the tests would replace one of the sample's names, as `datetime` often does."""
    imported: dict[str, Any] = {}
    for name in imports.keys() & sample.keys():
        with suppress(ImportError):  # the tests may first have to make the module
            exec(imports[name], imported)
            if imported[name] is not sample[name]:
                return True
    return False


def _separate_namespace(sample: dict[str, Any], entry_point: str) -> dict[str, Any]:
    """Return a namespace in which the tests see the sample's names, and cannot replace them for it."""
    namespace = programs.new_namespace("tests")
    for name, value in sample.items():
        if name == entry_point or not hasattr(builtins, name):
            namespace.setdefault(name, value)
    return namespace


def _candidate(sample: dict[str, Any], entry_point: str) -> Any:
    if entry_point:
        return programs.function(sample, entry_point)
    public = [value for name, value in sample.items() if not name.startswith("_")]
    functions = {id(value): value for value in public if callable(value) and _is_from(value, "solution")}
    if not functions:
        raise Failure("runtime error", "the program defines no function")
    if len(functions) > 1:
        cause = "they do not say which of a sample's functions to check. Give an entry_point."
        raise Failure("runtime error", UNUSABLE + cause)
    return functions.popitem()[1]


def _is_from(value: object, *modules: str) -> bool:
    return getattr(value, "__module__", None) in modules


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
    module = ModuleType("tests")
    from_sample = set(map(id, sample.values()))
    for name, value in namespace.items():
        if (
            id(value) not in from_sample
            and not name.startswith("__")
            and not _only_looks_like_test(name, value, helpers)
        ):
            setattr(module, name, value)
    return module


def _only_looks_like_test(name: str, value: object, helpers: set[str]) -> bool:
    """Whether pytest or unittest would collect this, though it is not one of the tests."""
    if _is_unittest_case(value):
        return False
    if isinstance(value, type):
        members = [member for member in dir(value) if member.lower().startswith("test")]
        if not any(callable(getattr(value, member, None)) for member in members):
            return True
    elif not (name.startswith("test") and callable(value)):
        return False
    return name in helpers or not _is_from(value, "solution", "tests")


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
