"""The driver's main loop: keep every worker supplied, and take its answers as they come."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

from ..schemas.workers import Worker

Tag = TypeVar("Tag")
Task = TypeVar("Task", covariant=True)
Answer = TypeVar("Answer", contravariant=True)


class Stage(Protocol, Generic[Tag, Task, Answer]):
    def take(self) -> tuple[Tag, Task] | None:
        """Return the next task with a tag to know it by, or None if there is none just now."""

    def done(self, tag: Tag, answer: Answer) -> None: ...


def pump(lanes: list[tuple[Stage[Any, Any, Any], Worker[Any, Any]]], tick: Callable[[], None]) -> None:
    """Run until no stage has a task and none is in flight. One stage may feed another."""
    answers: SimpleQueue[tuple[int, Any, Future[Any]]] = SimpleQueue()
    in_flight = [0] * len(lanes)

    def send(lane: int, tag: Any, task: Any) -> None:
        in_flight[lane] += 1
        lanes[lane][1].submit(task).add_done_callback(lambda future: answers.put((lane, tag, future)))

    while True:
        for lane, (stage, worker) in enumerate(lanes):
            while in_flight[lane] < worker.capacity and (tagged := stage.take()):
                send(lane, *tagged)
        if not any(in_flight):
            return
        with suppress(Empty):
            for lane, tag, future in [
                answers.get(timeout=0.2),
                *(answers.get() for _ in range(answers.qsize())),
            ]:
                in_flight[lane] -= 1
                lanes[lane][0].done(tag, future.result())
        tick()
