"""The driver's main loop: keep every worker supplied, and take its answers as they come."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from ..schemas.errors import RequestFailed, RequestKilledWorker, RunError

_MOST_FAILURES_IN_A_ROW = 200  # after which the model itself is taken to be broken
_DEADLY_FAILURE_WEIGHT = 50  # what a request counts for in that limit if it ended its worker
_FAILURES_NAMED = 3
_TICK_SECONDS = 0.2


class Stage[Tag, Request, Answer](Protocol):
    """A source of requests for one worker."""

    def take(self) -> tuple[Tag, Request] | None:
        """Return the next request with a tag to know it by, or None if there is none just now."""

    def done(self, tag: Tag, answer: Answer) -> None: ...

    def name(self, tag: Tag) -> str:
        """Return what a user calls the request's item."""


def run_stages(stages: Sequence[tuple[Stage[Any, Any, Any], Any]], tick: Callable[[], None]) -> None:
    """Run each stage on its worker until none has a request and none is in flight. One may feed another.

    A worker never has more than its capacity in flight. A request that always fails holds up no other, but
    then there is no score.
    """
    finished: SimpleQueue[tuple[int, Any, Future[Any]]] = SimpleQueue()
    in_flight = [0] * len(stages)
    failures: list[str] = []
    failures_in_a_row = 0

    def send(index: int, tag: Any, request: Any) -> None:
        in_flight[index] += 1
        future = stages[index][1].submit(request)
        future.add_done_callback(lambda done: finished.put((index, tag, done)))

    while True:
        for index, (stage, worker) in enumerate(stages):
            while in_flight[index] < worker.capacity and (tagged := stage.take()):
                send(index, *tagged)
        if not any(in_flight) or failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            break
        for index, tag, future in _take_all(finished):
            stage = stages[index][0]
            in_flight[index] -= 1
            try:
                stage.done(tag, future.result())
                failures_in_a_row = 0
            except RequestFailed as error:
                failures.append(f"{stage.name(tag)}: {error}")
                failures_in_a_row += _DEADLY_FAILURE_WEIGHT if isinstance(error, RequestKilledWorker) else 1
        tick()
    if failures:
        raise RunError(
            f"{len(failures)} task(s) failed on every attempt, so there is no score. Finished work is kept. "
            + "; ".join(failures[:_FAILURES_NAMED])
        )


def _take_all[Entry](queue: SimpleQueue[Entry]) -> list[Entry]:
    """Wait a moment for the first entry, and return it with any others."""
    try:
        first = queue.get(timeout=_TICK_SECONDS)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(queue.qsize()))]
