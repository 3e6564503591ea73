"""A group of Ray actors that acts as one worker: it shares out tasks, and survives the loss of any member."""

import math
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

import ray

from ..schemas.errors import DeadlyTask, InputError, RunError, TaskError, WorkerLost
from .faults import LOST, brief, explained
from .host import Failure
from .members import Member, Order
from .staffing import Staffing

_ATTEMPTS = 3
_TICK_SECONDS = 0.5
_LONGEST_PAUSE = 0.1  # between rounds of feeding, which makes tasks go in batches


class Crew[Task]:
    """One thread changes all of its state. Other threads send that thread events."""

    def __init__(self, role: str, factory: Callable[[], Any], staffing: Staffing) -> None:
        self.capacity, self.staffing = 1, staffing
        self._role, self._factory = role, factory
        self._members: list[Member] = []
        self._waiting: deque[Order] = deque()
        self._askers: list[object] = []
        self._events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._start: Callable[[Any], tuple[int, Any]] | None = None
        self._first: Future[Any] = Future()
        self._failure: BaseException | None = None
        self._false_starts, self._is_roused, self._numbers = 0, False, count()
        self._ending = threading.Lock()
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def weight(self, task: Task) -> int:
        """How much of an actor's capacity the task takes."""
        return 1

    def ask(self, step: Callable[[Any], Any]) -> Any:
        """Return what `step` makes of any one member's worker."""
        self._askers.append(step)
        self._events.put(_nothing)
        try:
            losses = 0
            while not self._failure:
                members = [member for member in list(self._members) if member.post.is_placed]
                if not members:
                    time.sleep(0.02)
                    continue
                reference = members[0].post.actor.call.remote(self._factory, step)
                while not (self._failure or ray.wait([reference], timeout=_TICK_SECONDS)[0]):
                    pass
                try:
                    if not self._failure:
                        return ray.get(reference)
                except ray.exceptions.RayError as error:
                    if not isinstance(error, LOST) or (losses := losses + 1) == _ATTEMPTS:
                        raise explained(self._role, error) from None
                    self._events.put(partial(self._lose, members[0], error))
                    time.sleep(_TICK_SECONDS)
            raise self._failure
        finally:
            self._askers.remove(step)

    def open(self, start: Callable[[Any], tuple[int, Any]], anew: bool = False) -> None:
        """Each member gets work once `start` has given its capacity, and facts about it."""
        if self._first.done() and not self._failure:
            self._first = Future()
        self._events.put(partial(self._open, start, anew))

    def expect(self, tasks: int | None) -> None:
        """Hire now for this many tasks, without waiting for a backlog."""
        self._events.put(lambda: self._hire(self.staffing.for_tasks(tasks)))

    def first_facts(self) -> Any:
        """Wait until one actor is ready. The others join when they can."""
        return self._first.result()

    def submit(self, task: Task, withdrawn: threading.Event | None = None) -> Order:
        self._waiting.append(order := Order(task, self.weight(task), withdrawn))
        if self._failure:
            self._fail(self._failure)
        elif not self._is_roused:
            self._is_roused = True
            self._events.put(_nothing)
        return order

    def nodes(self) -> set[str]:
        return {member.post.node for member in list(self._members) if member.post.is_placed}

    def state(self) -> dict[str, Any]:
        members = list(self._members)
        ready = sum(bool(member.capacity) for member in members)
        is_stuck = not self.nodes() and bool(members)
        return {
            "ready": ready,
            "starting": len(members) - ready,
            "waits_for": self.staffing.wanted * is_stuck,
        }

    def close(self) -> None:
        self._events.put(None)
        self._thread.join()
        self._fail(self._failure or RunError("The run was stopped"))
        with self._ending:
            members, self._members = self._members, []
        closing = [member.post.actor.close.remote() for member in members if member.capacity]
        with suppress(ray.exceptions.RayError):
            ray.wait(closing, num_returns=len(closing), timeout=10)
        for member in members:
            member.post.give_up()
        self.staffing.close()

    def _dispatch(self) -> None:
        ticked = fed = pause = 0.0
        while True:
            try:
                event = self._events.get(timeout=pause + 1e-3 if self._is_roused else _TICK_SECONDS)
            except Empty:
                event = _nothing
            if event is None:
                return
            try:
                if self._failure is None:
                    event()
                    self._is_roused |= event is not _nothing
                    now = time.monotonic()
                    if now - ticked > _TICK_SECONDS or not self._members:
                        ticked = now
                        self._resize(now)
                    if self._is_roused and now - fed > pause:
                        fed, self._is_roused = now, False
                        self._feed()
                        pause = min(_LONGEST_PAUSE, 0.8 * pause + 8 * (time.monotonic() - now))
            except Exception as error:
                self._is_roused = False
                self._fail(explained(self._role, error))

    def _when(self, member: Member, reference: Any, then: Callable[[Member, Any], None]) -> None:
        def event(future: Future[Any]) -> None:
            if member in self._members:  # else its tasks are another's by now
                try:
                    then(member, future.result())
                except LOST as error:
                    self._lose(member, error)
                except ray.exceptions.RayTaskError as error:
                    if isinstance(error.cause, InputError):
                        raise
                    self._lose(member, error)

        reference.future().add_done_callback(lambda future: self._events.put(partial(event, future)))

    def _open(self, start: Callable[[Any], tuple[int, Any]], anew: bool) -> None:
        if anew:
            for member in list(self._members):
                self._dismiss(member)
        self._start = start
        for member in self._members:
            if member.post.is_placed:
                self._placed(member, member.post.node)
        self._hire(1)

    def _hire(self, total: int) -> None:
        while len(self._members) < total:
            post = self.staffing.hire([member.post for member in self._members])
            self._members.append(member := Member(post))
            self._when(member, post.actor.node.remote(), self._placed)

    def _placed(self, member: Member, node: str) -> None:
        member.post.node, member.post.is_placed = node, True
        if self._start:
            self._when(member, member.post.actor.call.remote(self._factory, self._start), self._join)

    def _join(self, member: Member, reply: tuple[int, Any]) -> None:
        member.capacity, member.idle_since, self._false_starts = reply[0], time.monotonic(), 0
        self._when(member, member.post.actor.collect.remote(), self._answer)
        self._measure()
        with self._ending:
            if not self._first.done():
                self._first.set_result(reply[1])

    def _measure(self) -> None:
        """More is taken on than the members hold, and what then waits shows a backlog."""
        capacities = [member.capacity for member in self._members]
        self.capacity = max(1, sum(capacities) * 5 // 4 + max(capacities, default=0))

    def _answer(self, member: Member, answers: bytes) -> None:
        self._when(member, member.post.actor.collect.remote(), self._answer)
        for number, answer in pickle.loads(answers):
            if type(answer) is not Failure:
                member.take_back(number).end(answer)
            elif isinstance(answer.error, WorkerLost):
                raise answer.error
            else:
                order = member.take_back(number)
                order.failures += 1
                if isinstance(answer.error, InputError):
                    order.end(error=answer.error)
                elif order.failures < _ATTEMPTS:
                    self._waiting.appendleft(order)
                else:
                    order.end(error=TaskError(brief(answer.error)))

    def _lose(self, member: Member, error: Exception) -> None:
        if member not in self._members:
            return
        # A node that is taken away says nothing against its tasks, or against the model.
        is_own_fault = not member.post.is_placed or self.staffing.is_alive(member.post.node)
        self._false_starts += is_own_fault and not member.capacity
        if self._false_starts >= _ATTEMPTS * len(self._members):
            raise error
        for order in member.orders.values():
            order.losses += is_own_fault
        self._dismiss(member, error)
        self._hire(min(len(self._members) + 1, self.staffing.for_tasks(None)))

    def _dismiss(self, member: Member, error: Exception | None = None) -> None:
        self._members.remove(member)
        member.post.give_up()
        for order in reversed(member.orders.values()):
            if order.losses < _ATTEMPTS:
                self._waiting.appendleft(order)
            else:
                order.end(error=DeadlyTask(f"it ended its {self._role}: {error and brief(error)}"))
        self._measure()

    def _resize(self, now: float) -> None:
        ready = [member for member in self._members if member.capacity]
        backlog = bool(self._waiting) or (bool(ready) and all(member.holds_back for member in ready))
        self._hire(self.staffing.needed(len(ready), backlog, bool(self._waiting or self._askers), now))
        # One that waits for a node goes first, and soon, or the autoscaler would start that node for nothing.
        for member in sorted(self._members, key=lambda member: member.post.is_placed) if ready else ():
            if backlog or member.load or self._askers or (member.post.is_placed and not member.capacity):
                member.idle_since = now
            elif self.staffing.can_spare(len(self._members), now - member.idle_since):
                self._dismiss(member)

    def _feed(self) -> None:
        placed = [member for member in self._members if member.post.is_placed]
        ready = sorted((member for member in placed if member.capacity), key=lambda member: member.load)
        # A few tasks are shared evenly, also with the members that are still loading.
        fair = math.ceil(
            (len(self._waiting) + sum(len(member.orders) for member in ready)) / max(1, len(placed))
        )
        for member in ready:
            if batch := member.fill(self._waiting, fair, self._numbers):
                self._when(member, member.post.actor.submit.remote(pickle.dumps(batch)), lambda *_: None)
        if ready and not self._waiting and 4 * ready[0].load < ready[0].capacity:
            busiest = ready[-1]
            if busiest.holds_back and not busiest.is_giving:
                busiest.is_giving = True
                self._when(busiest, busiest.post.actor.give_back.remote(), self._given_back)

    def _given_back(self, member: Member, numbers: list[int]) -> None:
        member.is_giving = False
        self._waiting.extendleft(member.take_back(number) for number in numbers)

    def _fail(self, failure: BaseException) -> None:
        with self._ending:
            self._failure = failure
            orders = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for order in orders + [
                order for member in self._members for order in list(member.orders.values())
            ]:
                order.end(error=failure)
            if not self._first.done():
                self._first.set_exception(failure)


def _nothing() -> None:
    pass
