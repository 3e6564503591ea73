"""Calls that any one actor of a pool can answer even before it has loaded, such as reading a config."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .faults import MAX_ATTEMPTS, to_user_error
from .pending_request import PendingRequest
from .tracked_actor import TrackedActor


class WorkerCall(PendingRequest):
    """Its `request` is a function of the worker. Its `failures` count only those on ready actors."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__(function, weight=0, cancelled=None)
        self.tried_on: set[TrackedActor] = set()
        self.running_on: set[TrackedActor] = set()
        self.last_error: Exception | None = None


class WorkerCalls:
    """The calls that a pool's users are waiting for."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._calls: list[WorkerCall] = []

    @contextmanager
    def track(self, function: Callable[[Any], Any]) -> Iterator[WorkerCall]:
        call = WorkerCall(function)
        self._calls.append(call)
        try:
            yield call
        finally:
            self._calls.remove(call)

    def unfinished(self) -> list[WorkerCall]:
        return [call for call in list(self._calls) if not call.done()]

    def running_on(self, actor: TrackedActor) -> list[WorkerCall]:
        return [call for call in self.unfinished() if actor in call.running_on]

    def assign(self, placed: list[TrackedActor]) -> Iterator[tuple[WorkerCall, TrackedActor]]:
        """Yield the calls to send now, each with its actor.

        Once an actor is ready, a call that keeps failing gets its error, and the pool goes on.
        """
        ready = [actor for actor in placed if actor.is_ready]
        candidates = ready or placed
        for call in self.unfinished():
            untried = [actor for actor in candidates if actor not in call.tried_on]
            if call.last_error and not ready:
                chosen = untried  # all at once, or a large cluster would take long to fail
            elif call.running_on:
                continue
            elif call.last_error and (call.failures >= MAX_ATTEMPTS or not untried):
                call.finish(error=to_user_error(self._role, call.last_error))
                continue
            else:
                chosen = untried[:1]
            for actor in chosen:
                call.tried_on.add(actor)
                call.running_on.add(actor)
                yield call, actor

    def finish_failed(self) -> bool:
        """Give every call that has failed its last error. Return whether there was such a call."""
        any_failed = False
        for call in self.unfinished():
            if call.last_error:
                call.finish(error=to_user_error(self._role, call.last_error))
                any_failed = True
        return any_failed
