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
from .actor import Failure
from .faults import ATTEMPTS, brief, explained, is_input_error, is_loss
from .members import Member, Order
from .queries import Queries, Query
from .roster import Roster
from .staffing import Staffing
from .stalls import Signs

_TICK_SECONDS = 0.5
_LONGEST_TICK = 2.0  # any more is the driver's own delay, and counts against no actor
_LONGEST_PAUSE = 0.1  # between rounds of feeding, which makes tasks go in batches


class ActorPool[Request]:
    """One thread changes all of its state. Other threads send that thread events."""

    def __init__(
        self, role: str, factory: Callable[[], Any], staffing: Staffing, signs: Signs | None = None
    ) -> None:
        self.capacity, self.staffing = 1, staffing
        self._role, self._factory = role, factory
        self._waiting: deque[Order] = deque()
        self._events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._queries = Queries(role)
        self._roster = Roster(
            role, staffing, self._queries, signs or Signs(), self._events.put, self._placed, self._dismissed
        )
        self._start: Callable[[Any], tuple[int, Any]] | None = None
        self._first: Future[Any] = Future()
        self._failure: BaseException | None = None
        self._is_roused, self._numbers = False, count()
        self._ending = threading.Lock()
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def weight(self, task: Request) -> int:
        """How much of an actor's capacity the task takes."""
        return 1

    def ask(self, step: Callable[[Any], Any]) -> Any:
        """Return what `step` makes of any one member's worker."""
        with self._queries.adding(step) as query:
            if self._failure:
                raise self._failure
            self._events.put(self._send_queries)
            return query.result()

    def open(self, start: Callable[[Any], tuple[int, Any]], anew: bool = False) -> None:
        """Each member gets work once `start` has given its capacity, and facts about it."""
        if self._first.done() and not self._failure:
            self._first = Future()
        self._events.put(partial(self._open, start, anew))

    def expect(self, tasks: int | None) -> None:
        """Hire now for this many tasks, without waiting for a backlog."""
        self._events.put(lambda: self._roster.hire(self.staffing.for_tasks(tasks)))

    def first_facts(self) -> Any:
        """Wait until one actor is ready. The others join when they can."""
        return self._first.result()

    def submit(self, task: Request, withdrawn: threading.Event | None = None) -> Order:
        self._waiting.append(order := Order(task, self.weight(task), withdrawn))
        if self._failure:
            self._fail(self._failure)
        elif not self._is_roused:
            self._is_roused = True
            self._events.put(_nothing)
        return order

    def nodes(self) -> set[str]:
        return {member.post.node for member in self._roster.placed()}

    def state(self) -> dict[str, Any]:
        members = list(self._roster.members)
        ready = sum(bool(member.capacity) for member in members)
        return {"ready": ready, "starting": len(members) - ready, "waits_for": self._roster.waits_for()}

    def close(self) -> None:
        self._events.put(None)
        self._thread.join()
        self._fail(self._failure or RunError("The run was stopped"))
        with self._ending:
            members, self._roster.members = self._roster.members, []
        closing = [member.post.actor.close.remote() for member in members if member.capacity]
        with suppress(ray.exceptions.RayError):
            ray.wait(closing, num_returns=len(closing), timeout=10)
        for member in members:
            member.post.end_actor()
            member.post.release()
        self.staffing.close()

    def _dispatch(self) -> None:
        ticked, fed, pause = time.monotonic(), 0.0, 0.0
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
                    if now - ticked > _TICK_SECONDS or not self._roster.members:
                        self._tick(now, min(now - ticked, _LONGEST_TICK))
                        ticked = now
                    if self._is_roused and now - fed > pause:
                        fed, self._is_roused = now, False
                        self._feed()
                        pause = min(_LONGEST_PAUSE, 0.8 * pause + 8 * (time.monotonic() - now))
            except Exception as error:
                self._is_roused = False
                self._fail(explained(self._role, error))

    def _tick(self, now: float, seconds: float) -> None:
        self._roster.tick(seconds, is_open=self._start is not None)
        for member in self._roster.members:
            if member.is_leaving:
                self._ask_back(member, share=1.0)
        self._resize(now)
        self._send_queries()

    def _send_queries(self) -> None:
        for query, member in self._queries.assign(self._roster.placed()):
            reply = member.post.actor.call.remote(self._factory, query.task)
            self._roster.when(member, reply, partial(self._replied, query), partial(self._refused, query))

    def _replied(self, query: Query, member: Member, reply: Any) -> None:
        member.watch.reset()
        query.end(reply)

    def _refused(self, query: Query, member: Member, error: Exception) -> None:
        if is_input_error(error):
            query.end(error=explained(self._role, error))
        elif is_loss(error) or not (member.capacity or self._roster.ready()):
            self._roster.lose(member, error)
        else:  # the crew has shown that it can start, so the fault is the query's
            query.running_on.remove(member)
            query.error = error
            query.failures += 1

    def _open(self, start: Callable[[Any], tuple[int, Any]], anew: bool) -> None:
        if anew:
            for member in list(self._roster.members):
                self._roster.dismiss(member)
        self._start = start
        for member in self._roster.placed():
            self._placed(member)
        self._roster.hire(1)

    def _placed(self, member: Member) -> None:
        if self._start:
            self._roster.when(member, member.post.actor.call.remote(self._factory, self._start), self._join)
        self._send_queries()

    def _join(self, member: Member, reply: tuple[int, Any]) -> None:
        self._roster.mark_ready(member, capacity=reply[0])
        self._roster.when(member, member.post.actor.collect.remote(), self._answer)
        self._measure()
        with self._ending:
            if not self._first.done():
                self._first.set_result(reply[1])

    def _measure(self) -> None:
        """More is taken on than the members hold, and what then waits shows a backlog."""
        capacities = [member.capacity for member in self._roster.members]
        self.capacity = max(1, sum(capacities) * 5 // 4 + max(capacities, default=0))

    def _answer(self, member: Member, answers: bytes) -> None:
        member.watch.reset()
        self._roster.when(member, member.post.actor.collect.remote(), self._answer)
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
                elif order.failures < ATTEMPTS:
                    self._waiting.appendleft(order)
                else:
                    order.end(error=TaskError(brief(answer.error)))

    def _dismissed(self, member: Member, error: Exception | None) -> None:
        for order in reversed(member.orders.values()):
            if order.losses < ATTEMPTS:
                self._waiting.appendleft(order)
            else:
                order.end(error=DeadlyTask(f"it ended its {self._role}: {error and brief(error)}"))
        self._is_roused = True
        self._measure()

    def _resize(self, now: float) -> None:
        roster = self._roster
        ready, is_queried = roster.ready(), bool(self._queries.unanswered())
        backlog = bool(self._waiting) or (bool(ready) and all(member.holds_back for member in ready))
        has_work = bool(self._waiting) or is_queried or bool(self._start and not self._first.done())
        roster.hire(self.staffing.needed(len(ready), backlog, has_work, now))
        # One that waits for a node goes first, and soon, or the autoscaler would start that node for nothing.
        for member in sorted(roster.staying(), key=lambda member: member.post.is_placed) if ready else ():
            if backlog or member.load or is_queried or (member.post.is_placed and not member.capacity):
                member.idle_since = now
            elif self.staffing.can_spare(len(roster.staying()), now - member.idle_since):
                roster.dismiss(member)

    def _feed(self) -> None:
        placed = self._roster.placed()
        ready = sorted(self._roster.ready(), key=lambda member: member.load)
        # A few tasks are shared evenly, also with the members that are still loading.
        fair = math.ceil(
            (len(self._waiting) + sum(len(member.orders) for member in ready)) / max(1, len(placed))
        )
        for member in ready:
            if batch := member.fill(self._waiting, fair, self._numbers):
                sent = member.post.actor.submit.remote(pickle.dumps(batch))
                self._roster.when(member, sent, lambda *_: None)
        if ready and not self._waiting and 4 * ready[0].load < ready[0].capacity and ready[-1].holds_back:
            self._ask_back(ready[-1], share=0.5)

    def _ask_back(self, member: Member, share: float) -> None:
        if not member.is_giving:
            member.is_giving = True
            self._roster.when(member, member.post.actor.give_back.remote(share), self._given_back)

    def _given_back(self, member: Member, numbers: list[int]) -> None:
        member.is_giving = False
        self._waiting.extendleft(member.take_back(number) for number in numbers)

    def _fail(self, failure: BaseException) -> None:
        with self._ending:
            self._failure = failure
            orders = [self._waiting.popleft() for _ in range(len(self._waiting))]
            orders += [order for member in self._roster.members for order in list(member.orders.values())]
            for order in [*orders, *self._queries.unanswered()]:
                order.end(error=failure)
            if not self._first.done():
                self._first.set_exception(failure)


def _nothing() -> None:
    pass
