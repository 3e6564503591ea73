"""Compile and run a sample's source."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

from .protocol import Failure

FILE = "solution.py"
TESTS_FILE = "tests.py"
_BYTE_ORDER_MARK = "\ufeff"  # Python allows it in a file, but not in a string


def summary(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:  # the sample's own __str__ failed
        return type(error).__name__


def compiled(source: str) -> CodeType:
    try:
        return compile(source.removeprefix(_BYTE_ORDER_MARK), FILE, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise Failure("syntax error", summary(error)) from None


def new_namespace(name: str, prelude: str = "") -> dict[str, Any]:
    """A real module, because dataclasses and pickle look a class's module up by name."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = f"{os.getcwd()}/{FILE}"
    if prelude:
        exec(prelude, vars(module))
    return vars(module)


def load(source: str, prelude: str = "") -> dict[str, Any]:
    """Import the sample, so that its `__main__` block does not run."""
    namespace = new_namespace("solution", prelude)
    exec(compiled(source), namespace)
    return namespace


def function(namespace: dict[str, Any], name: str) -> Any:
    if name in namespace:
        return namespace[name]
    if hasattr(namespace.get("Solution"), name):  # LeetCode's form, common in APPS
        return getattr(namespace["Solution"](), name)
    raise Failure("runtime error", f"the program does not define {name}")


def run_script(source: str) -> None:
    """Run the sample as `python solution.py` would, up to and including the interpreter's shutdown."""
    namespace = new_namespace("__main__")
    try:
        exec(compiled(source), namespace)
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise Failure("runtime error", f"exit status {stop.code}") from None
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    _flush()
    for name in reversed(list(namespace)):  # files that the program left open flush as they are freed
        namespace.pop(name, None)
    gc.collect()


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(ValueError, AttributeError):  # closed, or replaced by something without flush
            stream.flush()  # type: ignore[union-attr]
