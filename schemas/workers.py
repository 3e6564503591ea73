"""The interface that an engine, a replica, a sandbox and a pool of Ray actors have in common."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, perhaps in parallel


class Promise[Response](Protocol):
    """The part of a `Future` that the callers of `Worker.submit` use."""

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...

    def result(self) -> Response: ...


class Worker[Request, Response](Protocol):
    @property
    def capacity(self) -> int:
        """How many requests in flight keep it busy."""

    def submit(self, request: Request, /) -> Promise[Response]: ...

    def close(self) -> None:
        """Stop at once. Requests in flight may never be answered."""
