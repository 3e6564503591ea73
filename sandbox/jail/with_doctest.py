"""Runs doctest examples, and sees the failures that `doctest.testmod` would only print."""

import sys
from typing import Any

from . import checks
from .programs import TESTS_FILE
from .protocol import Failure

_flags = 0  # such as ELLIPSIS, as the tests last gave them


def prepare() -> None:
    import doctest

    sys.modules["__main__"] = sys.modules["solution"]  # where testmod looks
    check_output = doctest.OutputChecker.check_output
    original_init = doctest.DocTestRunner.__init__

    def compare(checker: doctest.OutputChecker, want: str, got: str, flags: int) -> bool:
        return checks.checked(check_output(checker, want, got, flags))

    def init_runner(runner: doctest.DocTestRunner, *arguments: Any, **options: Any) -> None:
        global _flags
        original_init(runner, *arguments, **options)
        _flags = runner.optionflags

    patches: list[tuple[type, str, object]] = [
        (doctest.OutputChecker, "check_output", compare),
        (doctest.DocTestRunner, "__init__", init_runner),
        (doctest.DocTestRunner, "report_failure", _fail),
        (doctest.DocTestRunner, "report_unexpected_exception", _raise),
    ]
    for owner, name, method in patches:
        setattr(owner, name, method)


def run(docstrings: list[str], namespace: dict[str, Any]) -> None:
    """These are the problem's own examples, which hold even if a sample leaves them out of its docstring."""
    import doctest

    for docstring in docstrings:
        test = doctest.DocTestParser().get_doctest(docstring, namespace, "examples", TESTS_FILE, 0)
        doctest.DocTestRunner(verbose=False, optionflags=_flags).run(test)


def _fail(runner: object, out: object, test: object, example: Any, got: str) -> None:
    call, want = example.source.strip(), example.want.strip()
    raise Failure("wrong answer", f">>> {call}: expected {want!r:.60}, got {got.strip()!r:.60}")


def _raise(runner: object, out: object, test: object, example: object, error: Any) -> None:
    raise error[1]
