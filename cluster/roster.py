"""A crew's actors. Those that die, hang, cannot start or sit on a draining node are replaced."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray

from ..schemas.errors import WorkerLost, first_line
from .faults import ATTEMPTS, brief, cause_of, is_input_error
from .members import Member
from .quarantine import Post
from .queries import Queries
from .resources import draining_nodes
from .staffing import Staffing
from .stalls import Signs

PATIENCE_SECONDS = 1200.0  # of waiting for a busy GPU or a new node, when no actor has been able to start

_log = logging.getLogger(__name__)


@dataclass
class Roster:
    """Only its crew's thread changes it."""

    role: str
    staffing: Staffing
    queries: Queries
    signs: Signs
    call_soon: Callable[[Callable[[], None]], None]  # on that thread
    on_placed: Callable[[Member], None]
    on_dismissed: Callable[[Member, Exception | None], None]
    members: list[Member] = field(default_factory=list)
    _start_errors: list[Exception] = field(default_factory=list)  # while no member has been ready
    _waited_seconds: float = 0.0  # for a place, since the first of those

    def staying(self) -> list[Member]:
        return [member for member in list(self.members) if not member.is_leaving]

    def placed(self) -> list[Member]:
        return [member for member in self.staying() if member.post.is_placed]

    def ready(self) -> list[Member]:
        return [member for member in self.staying() if member.capacity]

    def waits_for(self) -> str:
        if self.placed() or not self.members:
            return ""
        if errors := self._start_errors:
            return f"{self.staffing.wanted}, as a {self.role} could not start ({brief(cause_of(errors[-1]))})"
        return self.staffing.wanted

    def when(
        self,
        member: Member,
        reference: Any,
        then: Callable[[Member, Any], None],
        otherwise: Callable[[Member, Exception], None] | None = None,
    ) -> None:
        """Pass on the reply to a call. By default, an error in its place ends the member."""

        def event(future: Future[Any]) -> None:
            if member in self.members:  # else its tasks are another's by now
                try:
                    then(member, future.result())
                except (ray.exceptions.RayError, WorkerLost) as error:
                    (otherwise or self.lose)(member, error)

        reference.future().add_done_callback(lambda future: self.call_soon(partial(event, future)))

    def hire(self, total: int) -> None:
        for _ in range(total - len(self.staying())):
            post = self.staffing.hire([member.post for member in self.members])
            if not post:
                return
            self.members.append(member := Member(post))
            self.when(member, post.actor.node.remote(), self._place)

    def mark_ready(self, member: Member, capacity: int) -> None:
        member.capacity, member.idle_since = capacity, time.monotonic()
        member.watch.reset()
        for error in self._start_errors:
            self._warn_of_failed_start(error)
        self._start_errors, self._waited_seconds = [], 0.0

    def lose(self, member: Member, error: Exception) -> None:
        if is_input_error(error):
            raise error
        if member.capacity:  # one that could not start is reported once the run is sure to go on
            cause = first_line(cause_of(error))
            _log.warning(
                "A %s on node %.8s was lost, and is replaced: %.300s", self.role, member.post.node, cause
            )
        self._replace(member, error)

    def _replace(self, member: Member, error: Exception) -> None:
        # A node that is taken away says nothing against its tasks, or against the model.
        is_own_fault = not self.staffing.has_lost_node(member.post)
        if is_own_fault:
            for order in member.orders.values():
                order.losses += 1
            for query in self.queries.running_on(member):
                query.error = error
                query.failures += bool(member.capacity)
        failed_to_start = is_own_fault and not member.capacity
        self.dismiss(member, error, quarantine=failed_to_start)
        if failed_to_start and self.ready():
            self._warn_of_failed_start(error)
        elif failed_to_start:
            self._start_errors.append(error)
        self._hire_more(2 if self._start_errors else 1)  # so that ever more places are tried at once

    def dismiss(self, member: Member, error: Exception | None = None, quarantine: bool = False) -> None:
        self.members.remove(member)
        member.post.end_actor()
        if quarantine:
            self.staffing.quarantine.hold(member.post)
        else:
            member.post.release()
        for query in self.queries.running_on(member):
            query.running_on.remove(member)
        self.on_dismissed(member, error)

    def tick(self, seconds: float, is_open: bool) -> None:
        """`is_open` says that each placed member that is not ready is loading."""
        self._leave_draining_nodes()
        for member in list(self.members):
            is_loading = bool(self.queries.running_on(member)) or (is_open and not member.capacity)
            if member.post.is_placed and (is_loading or member.orders):
                self._watch(member, seconds, is_loading)
            else:
                member.watch.reset()
        self._review_quarantine(seconds)

    def _place(self, member: Member, node: str) -> None:
        member.post.node, member.post.is_placed = node, True
        self.on_placed(member)

    def _hire_more(self, count: int) -> None:
        self.hire(min(len(self.staying()) + count, self.staffing.for_tasks(None)))

    def _leave_draining_nodes(self) -> None:
        """A member there is replaced at once, and goes when it has no task left."""
        draining = draining_nodes()
        for member in self.placed():
            if member.post.node in draining:
                member.is_leaving = True
                self._hire_more(1)
        for member in list(self.members):
            if member.is_leaving and not member.orders:
                self.dismiss(member)

    def _watch(self, member: Member, seconds: float, is_loading: bool) -> None:
        member.watch.tick(seconds)
        if fault := member.watch.fault(is_loading, self.signs.rest_seconds):
            error = WorkerLost(f"A {self.role} on node {member.post.node:.8} {fault}, and was ended.")
            _log.warning("%s", error)
            self._replace(member, error)
        elif member.watch.is_pulse_due():
            member.watch.awaits_pulse = True
            pulse = member.post.actor.pulse.options(concurrency_group="pulse").remote(self.signs.progress)
            self.when(member, pulse, self._take_pulse)

    def _take_pulse(self, member: Member, pulse: object) -> None:
        if member.watch.take_pulse(pulse) and not member.capacity:
            for other in self.members:
                if not other.capacity:  # it may be waiting for this one's download
                    other.watch.idle_seconds = 0.0

    def _review_quarantine(self, seconds: float) -> None:
        """Try its places again when their time is up or no other is left, and at last give up."""
        self.staffing.release_lost_places()
        quarantine = self.staffing.quarantine
        if self._start_errors and not self.placed():
            self._waited_seconds += seconds
            if self._waited_seconds > PATIENCE_SECONDS or not self.staffing.has_untried_place():
                if len(self._start_errors) >= ATTEMPTS:
                    self._give_up()
                self._try_again(quarantine.held())
        if self.ready() or not self.placed():  # else new places are being tried, and those come first
            self._try_again(quarantine.expired())

    def _try_again(self, posts: list[Post]) -> None:
        if posts:
            self.staffing.quarantine.release(posts)
            for member in self.staying():
                if not (member.post.is_placed or member.post.gpus):  # it may be barred from those nodes
                    self.dismiss(member)
            self._hire_more(len(posts))

    def _give_up(self) -> None:
        """If a query is what failed, only its job ends: it may concern one adapter among several."""
        if not self.queries.end_failed():
            raise self._start_errors[-1]
        self._start_errors, self._waited_seconds = [], 0.0

    def _warn_of_failed_start(self, error: Exception) -> None:
        _log.warning("A %s could not start, and the run goes on: %s", self.role, brief(cause_of(error)))
