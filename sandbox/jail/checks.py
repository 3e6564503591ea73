"""What every way of running tests shares: whether a check ran, and whose fault an error is."""

from collections.abc import Awaitable, Callable
from functools import cache
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from .programs import FILE, TESTS_FILE
from .protocol import UNUSABLE, Failure

any_ran = False
failed_in_threads: list[BaseException] = []


def checked[T](value: T) -> T:
    """Record that a check ran, and pass its value through."""
    global any_ran
    any_ran = True
    return value


def call(test: Callable[..., Any], /, *arguments: Any, **fixtures: Any) -> None:
    """Run a test to its end, also if it is async or returns its result."""
    try:
        result = test(*arguments, **fixtures)
        if isinstance(result, CoroutineType):
            result = wait_for(result)
    except BaseException as error:
        if is_skip(error) and tests_line(error) is None:
            raise Failure("runtime error", "the program tried to skip its test") from None
        raise
    if result is None:
        return
    name = getattr(test, "__name__", "a test")
    if isinstance(result, (GeneratorType, AsyncGeneratorType)):
        raise Failure(
            "runtime error", f"{UNUSABLE}{name} yields, so its body never runs. Use a loop of asserts."
        )
    if type(result).__name__ == "bool" and not checked(result):  # numpy's too
        raise Failure("wrong answer", f"{name} returned False")


def wait_for[T](awaitable: Awaitable[T]) -> T:
    result: T = _event_loop().run_until_complete(awaitable)
    return result


@cache
def _event_loop() -> Any:
    """One for all tests, since a fixture's objects belong to the loop that made them."""
    import asyncio

    return asyncio.new_event_loop()


def watch_threads() -> None:
    """Keep the tests' failures in other threads, which would only be printed."""
    import threading

    def record_failure(crash: threading.ExceptHookArgs) -> None:
        if isinstance(crash.exc_value, AssertionError) and tests_line(crash.exc_value) is not None:
            failed_in_threads.append(crash.exc_value)

    threading.excepthook = record_failure


def is_skip(error: BaseException) -> bool:
    return any(kind.__name__ in ("SkipTest", "Skipped", "XFailed") for kind in type(error).__mro__)


def tests_line(error: BaseException) -> int | None:
    """Return the line of the tests that raised the error, or None if the sample did."""
    line = None
    trace = error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if file in (TESTS_FILE, FILE):
            line = trace.tb_lineno if file == TESTS_FILE else None
        trace = trace.tb_next
    return line
