"""The one shape of everything that does work: an engine, a replica, a sandbox, or many of them on Ray."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, perhaps in parallel


class Promise[Answer](Protocol):
    """As much of a `Future` as those who submit work need."""

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...

    def result(self) -> Answer: ...


class Worker[Request, Answer](Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks in flight keep it busy."""

    def submit(self, task: Request, /) -> Promise[Answer]: ...

    def close(self) -> None:
        """Stop at once. Tasks in flight may never be answered."""
