"""A request that a pool has accepted, and the future of its response."""

import threading
from collections.abc import Callable
from typing import Any

_LOSSES_BEFORE_RUNNING_ALONE = 2


class PendingRequest:
    """Acts as a `Future` with one callback. A real one would be half of the driver's cost per request."""

    __slots__ = ("_callback", "_outcome", "actor_losses", "cancelled", "failures", "request", "weight")
    _lock = threading.Lock()

    def __init__(self, request: Any, weight: int, cancelled: threading.Event | None) -> None:
        self.request = request
        self.weight = weight
        self.cancelled = cancelled  # is set when the job that sent the request has ended
        self.failures = 0  # times that it raised
        self.actor_losses = 0  # actors that died or hung while they had it
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._callback: Callable[[PendingRequest], object] | None = None

    def finish(self, response: Any = None, error: BaseException | None = None) -> None:
        """Set the outcome and run the callback. Only the first call has an effect."""
        with self._lock:
            if self._outcome is None:
                self._outcome = (response, error)
            callback = self._callback
            self._callback = None
        if callback:
            callback(self)

    def add_done_callback(self, callback: Callable[[PendingRequest], object]) -> None:
        with self._lock:
            if self._outcome is None:
                self._callback = callback
                return
        callback(self)

    def result(self, timeout: float | None = None) -> Any:
        if self._outcome is None:
            finished = threading.Event()
            self.add_done_callback(lambda _: finished.set())
            finished.wait(timeout)
        if self._outcome is None:
            raise TimeoutError
        response, error = self._outcome
        if error:
            raise error
        return response

    def done(self) -> bool:
        return self._outcome is not None

    @property
    def must_run_alone(self) -> bool:
        """It may be what kills its actors. If it kills one that has no other request, that is certain."""
        return self.actor_losses >= _LOSSES_BEFORE_RUNNING_ALONE
