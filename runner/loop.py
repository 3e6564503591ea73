"""The driver's main loop: keep every worker supplied, and take its answers as they come."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from ..schemas.errors import DeadlyTask, RunError, TaskError

_MOST_IN_A_ROW = 200  # failed tasks, after which the model itself is taken to be broken
_DEADLY = 50  # what a task counts for in that if it cost a worker
_NAMED = 3


class Stage[Tag, Request, Answer](Protocol):
    def take(self) -> tuple[Tag, Request] | None:
        """Return the next task with a tag to know it by, or None if there is none just now."""

    def done(self, tag: Tag, answer: Answer) -> None: ...

    def name(self, tag: Tag) -> str:
        """Return what a user calls the task's item."""


def run_stages(lanes: list[tuple[Stage[Any, Any, Any], Any]], tick: Callable[[], None]) -> None:
    """Run until no stage has a task and none is in flight. One stage may feed another.

    A task that always fails holds up no other, but then there is no score.
    """
    failed: list[str] = []
    in_a_row = 0
    answers: SimpleQueue[tuple[int, Any, Future[Any]]] = SimpleQueue()
    in_flight = [0] * len(lanes)

    def send(lane: int, tag: Any, task: Any) -> None:
        in_flight[lane] += 1
        lanes[lane][1].submit(task).add_done_callback(lambda future: answers.put((lane, tag, future)))

    while True:
        for lane, (stage, worker) in enumerate(lanes):
            while in_flight[lane] < worker.capacity and (tagged := stage.take()):
                send(lane, *tagged)
        if not any(in_flight) or in_a_row >= _MOST_IN_A_ROW:
            break
        with suppress(Empty):
            for lane, tag, future in [
                answers.get(timeout=0.2),
                *(answers.get() for _ in range(answers.qsize())),
            ]:
                in_flight[lane] -= 1
                try:
                    lanes[lane][0].done(tag, future.result())
                    in_a_row = 0
                except TaskError as error:
                    failed += [f"{lanes[lane][0].name(tag)}: {error}"]
                    in_a_row += _DEADLY if isinstance(error, DeadlyTask) else 1
        tick()
    if failed:
        raise RunError(
            f"{len(failed)} task(s) failed on every attempt, so there is no score. Finished work is kept. "
            + "; ".join(failed[:_NAMED])
        )
