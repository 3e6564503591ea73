"""Workers as Ray actors, and a group of them that acts as one worker."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import ray

from ..schemas.errors import RunError, StagewiseError
from .resources import ACTOR_CPUS

Task = TypeVar("Task")
Answer = TypeVar("Answer")


class Host:
    """The actor. Tasks come and answers go in batches, so that Ray's cost per call is shared."""

    def __init__(self) -> None:
        self._worker: Any = None
        self._answers: SimpleQueue[tuple[int, Future[Any]]] = SimpleQueue()

    def start(self, factory: Callable[[], Any], step: Callable[[Any], Any]) -> Any:
        """Make the worker if it is not there yet, and take one step of its start."""
        self._worker = self._worker or factory()
        return step(self._worker)

    def close(self) -> None:
        self._worker.close()

    def submit(self, tasks: list[tuple[int, Any]]) -> None:
        for number, task in tasks:
            self._worker.submit(task).add_done_callback(partial(self._answered, number))

    def collect(self) -> list[tuple[int, Any]]:
        done = [self._answers.get(), *(self._answers.get() for _ in range(self._answers.qsize()))]
        return [(number, future.result()) for number, future in done]

    def _answered(self, number: int, future: Future[Any]) -> None:
        self._answers.put((number, future))


@dataclass
class _Member:
    actor: Any
    capacity: int
    futures: dict[int, Future[Any]] = field(default_factory=dict)


class Crew(Generic[Task, Answer]):
    """Gives each actor as many tasks as keep it busy, and more only as it answers."""

    def __init__(self, role: str) -> None:
        self.capacity = 0
        self._role = role
        self._actors: list[Any] = []
        self._members: list[_Member] = []
        self._waiting: deque[tuple[Task, Future[Answer]]] = deque()
        self._events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._first: Future[Any] = Future()
        self._failure: BaseException | None = None
        self._numbers = count()
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def hire(self, **options: Any) -> Any:
        host: Any = ray.remote(Host)
        self._actors.append(host.options(num_cpus=ACTOR_CPUS, max_concurrency=4, **options).remote())
        return self._actors[-1]

    def wait(self, reference: Any) -> Any:
        """Return the result of a call to an actor, or raise its error in a user's terms."""
        try:
            return ray.get(reference)
        except ray.exceptions.RayError as error:
            raise self._explained(error) from None

    def enlist(self, actor: Any, ready: Any, share: int | None = None) -> None:
        """The actor gets work once `ready` gives its capacity and facts about it."""

        def join(reply: tuple[int, Any]) -> None:
            member = _Member(actor, min(reply[0], share or reply[0]))
            self._members.append(member)
            self.capacity += member.capacity
            self._when(actor.collect.remote(), partial(self._answer, member))
            if not self._first.done():
                self._first.set_result(reply[1])

        self._when(ready, join)

    def first_facts(self) -> Any:
        """Wait until one actor is ready. The others join when they can."""
        return self._first.result()

    def submit(self, task: Task) -> Future[Answer]:
        future: Future[Answer] = Future()
        self._waiting.append((task, future))
        self._events.put(lambda: None)
        return future

    def close(self) -> None:
        self._events.put(None)
        self._thread.join()
        closing = [member.actor.close.remote() for member in self._members]
        with suppress(ray.exceptions.RayError):
            ray.wait(closing, num_returns=len(closing), timeout=10)
        for actor in self._actors:
            ray.kill(actor)

    def _when(self, reference: Any, then: Callable[[Any], None]) -> None:
        reference.future().add_done_callback(lambda future: self._events.put(lambda: then(future.result())))

    def _answer(self, member: _Member, answers: list[tuple[int, Answer]]) -> None:
        self._when(member.actor.collect.remote(), partial(self._answer, member))
        for number, answer in answers:
            member.futures.pop(number).set_result(answer)

    def _dispatch(self) -> None:
        while (event := self._events.get()) is not None:
            try:
                if self._failure is None:
                    event()
                    if self._events.empty():  # so that tasks that came together go in one batch
                        self._feed()
            except Exception as error:
                self._failure = self._failure or self._explained(error)
            if self._failure:
                self._fail(self._failure)

    def _feed(self) -> None:
        for member in sorted(self._members, key=lambda member: len(member.futures)):
            batch = []
            while self._waiting and len(member.futures) < member.capacity:
                number = next(self._numbers)
                task, member.futures[number] = self._waiting.popleft()
                batch.append((number, task))
            if batch:
                self._when(member.actor.submit.remote(batch), lambda _: None)

    def _fail(self, failure: BaseException) -> None:
        futures: list[Future[Any]] = [self._first]
        futures += [self._waiting.popleft()[1] for _ in range(len(self._waiting))]
        futures += [future for member in self._members for future in member.futures.values()]
        for future in futures:
            if not future.done():
                future.set_exception(failure)

    def _explained(self, error: Exception) -> StagewiseError:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, StagewiseError):
            return type(cause)(*cause.args)
        lines = " ".join(str(cause).strip().splitlines()[:3])
        return RunError(
            f"A {self._role} failed: {type(cause).__name__}: {lines:.600} "
            f"Finished work is kept, and the same command resumes."
        )
