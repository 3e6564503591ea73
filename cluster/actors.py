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

_ATTEMPTS = 3
_LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)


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
    start: Callable[[Any], Any]  # starts an actor's worker, and gives its capacity and facts about it
    share: int | None
    capacity: int = 0
    is_ready: bool = False
    load: int = 0
    tasks: dict[int, tuple[Any, Future[Any]]] = field(default_factory=dict)


class Crew(Generic[Task, Answer]):
    """Gives each actor as many tasks as keep it busy, and more only as it answers. A lost one is replaced."""

    def __init__(self, role: str) -> None:
        self.capacity = 0
        self._role = role
        self._options: dict[Any, dict[str, Any]] = {}  # with which each actor was hired
        self._members: list[_Member] = []
        self._waiting: deque[tuple[Task, Future[Answer]]] = deque()
        self._events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._first: Future[Any] = Future()
        self._failure: BaseException | None = None
        self._losses = 0  # since the last answer
        self._numbers = count()
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def weight(self, task: Task) -> int:
        """How much of an actor's capacity the task takes."""
        return 1

    def hire(self, **options: Any) -> Any:
        host: Any = ray.remote(Host)
        actor = host.options(num_cpus=ACTOR_CPUS, max_concurrency=4, **options).remote()
        self._options[actor] = options
        return actor

    def wait(self, reference: Any) -> Any:
        """Return the result of a call to an actor, or raise its error in a user's terms."""
        try:
            return ray.get(reference)
        except ray.exceptions.RayError as error:
            raise explained(self._role, error) from None

    def enlist(self, actor: Any, start: Callable[[Any], Any], share: int | None = None) -> None:
        """The actor gets work once the call that `start` makes has ended."""
        self._members.append(member := _Member(actor, start, share))
        self._when(member, start(actor), self._join)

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
        closing = [member.actor.close.remote() for member in self._members if member.is_ready]
        with suppress(ray.exceptions.RayError):
            ray.wait(closing, num_returns=len(closing), timeout=10)
        for actor in self._options:
            ray.kill(actor)

    def _when(self, member: _Member, reference: Any, then: Callable[[_Member, Any], None]) -> None:
        actor = member.actor

        def event(future: Future[Any]) -> None:
            if member.actor is actor:  # else it has been replaced, and its tasks are another's
                try:
                    then(member, future.result())
                except _LOST as error:
                    self._replace(member, error)

        reference.future().add_done_callback(lambda future: self._events.put(partial(event, future)))

    def _join(self, member: _Member, reply: tuple[int, Any]) -> None:
        capacity = min(reply[0], member.share or reply[0])
        self.capacity += capacity - member.capacity
        member.capacity, member.is_ready = capacity, True
        self._when(member, member.actor.collect.remote(), self._answer)
        if not self._first.done():
            self._first.set_result(reply[1])

    def _answer(self, member: _Member, answers: list[tuple[int, Answer]]) -> None:
        self._when(member, member.actor.collect.remote(), self._answer)
        self._losses = 0
        for number, answer in answers:
            task, future = member.tasks.pop(number)
            member.load -= self.weight(task)
            future.set_result(answer)

    def _replace(self, member: _Member, error: Exception) -> None:
        self._losses += 1
        if self._losses >= _ATTEMPTS * len(self._members):  # the work itself kills them
            raise error
        ray.kill(member.actor)
        self._waiting.extendleft(reversed(member.tasks.values()))
        member.actor = self.hire(**self._options.pop(member.actor))
        member.tasks, member.load, member.is_ready = {}, 0, False
        self._when(member, member.start(member.actor), self._join)

    def _dispatch(self) -> None:
        while (event := self._events.get()) is not None:
            try:
                if self._failure is None:
                    event()
                    if self._events.empty():  # so that tasks that came together go in one batch
                        self._feed()
            except Exception as error:
                self._failure = self._failure or explained(self._role, error)
            if self._failure:
                self._fail(self._failure)

    def _feed(self) -> None:
        for member in sorted(self._members, key=lambda member: member.load):
            batch = []
            while self._waiting and member.is_ready and member.load < member.capacity:
                number = next(self._numbers)
                task, _ = member.tasks[number] = self._waiting.popleft()
                member.load += self.weight(task)
                batch.append((number, task))
            if batch:
                self._when(member, member.actor.submit.remote(batch), lambda *_: None)

    def _fail(self, failure: BaseException) -> None:
        futures: list[Future[Any]] = [self._first]
        futures += [self._waiting.popleft()[1] for _ in range(len(self._waiting))]
        futures += [future for member in self._members for _, future in member.tasks.values()]
        for future in futures:
            if not future.done():
                future.set_exception(failure)


def explained(role: str, error: Exception) -> StagewiseError:
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, StagewiseError):
        return type(cause)(*cause.args)
    lines = " ".join(str(cause).strip().splitlines()[:3])
    return RunError(
        f"A {role} failed: {type(cause).__name__}: {lines:.600} "
        f"Finished work is kept, and the same command resumes."
    )
