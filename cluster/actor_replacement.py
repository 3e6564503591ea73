"""Replaces a replica or a sandbox whose actor dies, hangs, cannot start or is on a draining node."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray

from ..schemas.errors import WorkerLost, first_line
from .actor import HEALTH_CHECK_GROUP
from .actor_scheduler import ActorScheduler
from .faults import MAX_ATTEMPTS, cause_of, is_input_error, summarize
from .pool_scaler import PoolScaler
from .progress_probes import ProgressProbe
from .resources import draining_nodes
from .tracked_actor import TrackedActor
from .worker_calls import WorkerCalls

# How long to wait for a busy GPU or a new node, when every actor so far has failed to start.
START_TIMEOUT_SECONDS = 1200.0

_log = logging.getLogger(__name__)


@dataclass
class ActorManager:
    """Keeps the list of a pool's actors. Only the pool's event loop may change it."""

    role: str
    scheduler: ActorScheduler
    scaler: PoolScaler
    calls: WorkerCalls
    probe: ProgressProbe
    call_soon: Callable[[Callable[[], None]], None]  # runs a function in the pool's event loop
    on_placed: Callable[[TrackedActor], None]
    on_removed: Callable[[TrackedActor, Exception | None], None]
    actors: list[TrackedActor] = field(default_factory=list)
    _start_errors: list[Exception] = field(default_factory=list)  # kept only while no actor is ready
    _seconds_without_place: float = 0.0  # since the first of those errors

    def active(self) -> list[TrackedActor]:
        """Return the actors that are not draining."""
        return [actor for actor in list(self.actors) if not actor.is_draining]

    def placed(self) -> list[TrackedActor]:
        return [actor for actor in self.active() if actor.is_placed]

    def ready(self) -> list[TrackedActor]:
        return [actor for actor in self.active() if actor.is_ready]

    def waits_for(self) -> str:
        """If all actors are pending, say what resources they wait for."""
        if self.placed() or not self.actors:
            return ""
        demand = self.scheduler.describe_demand()
        errors = self._start_errors
        if not errors:
            return demand
        return f"{demand}, as a {self.role} could not start ({summarize(cause_of(errors[-1]))})"

    def on_reply(
        self,
        actor: TrackedActor,
        object_ref: Any,
        on_result: Callable[[TrackedActor, Any], None],
        on_error: Callable[[TrackedActor, Exception], None] | None = None,
    ) -> None:
        """Handle the reply to an actor call in the event loop. Without `on_error`, the actor is replaced."""
        handle_error = on_error or self.replace_lost

        def handle_reply(future: Future[Any]) -> None:
            if actor not in self.actors:  # its requests have gone to other actors
                return
            try:
                on_result(actor, future.result())
            except (ray.exceptions.RayError, WorkerLost) as error:
                handle_error(actor, error)

        object_ref.future().add_done_callback(lambda future: self.call_soon(partial(handle_reply, future)))

    def scale_up_to(self, count: int) -> None:
        for _ in range(count - len(self.active())):
            actor = self.scheduler.start_actor(self.actors)
            if actor is None:
                return
            self.actors.append(actor)
            self.on_reply(actor, actor.handle.node_id.remote(), self._mark_placed)

    def mark_ready(self, actor: TrackedActor, capacity: int) -> None:
        actor.capacity = capacity
        actor.idle_since = time.monotonic()
        actor.health.reset()
        for error in self._start_errors:
            self._warn_of_failed_start(error)
        self._clear_start_errors()

    def replace_lost(self, actor: TrackedActor, error: Exception) -> None:
        """Replace an actor that died or failed to load. If the cause is bad input, raise it instead."""
        if is_input_error(error):
            raise error
        if actor.is_ready:  # a failed start is reported later, once it is clear that the run goes on
            cause = first_line(cause_of(error))
            _log.warning(
                "A %s on node %.8s was lost, and is replaced: %.300s", self.role, actor.node_id, cause
            )
        self._replace(actor, error)

    def remove(self, actor: TrackedActor, error: Exception | None = None, block_place: bool = False) -> None:
        self.actors.remove(actor)
        actor.kill()
        if block_place:
            self.scheduler.backoff.block(actor)
        else:
            actor.release_resources()
        for call in self.calls.running_on(actor):
            call.running_on.remove(actor)
        self.on_removed(actor, error)

    def tick(self, seconds: float, is_pool_started: bool) -> None:
        """Look for draining nodes, hung actors and blocked places, `seconds` after the last tick."""
        self._replace_draining()
        for actor in list(self.actors):
            is_loading = bool(self.calls.running_on(actor)) or (is_pool_started and not actor.is_ready)
            if actor.is_placed and (is_loading or actor.requests):
                self._replace_if_hung(actor, seconds, is_loading)
            else:
                actor.health.reset()
        self._review_blocked_places(seconds)

    def _replace(self, actor: TrackedActor, error: Exception) -> None:
        # The loss of a whole node is no sign of a bad request or a bad model.
        is_node_alive = not self.scheduler.is_node_lost(actor)
        if is_node_alive:
            for pending in actor.requests.values():
                pending.actor_losses += 1
            for call in self.calls.running_on(actor):
                call.last_error = error
                if actor.is_ready:
                    call.failures += 1

        failed_to_start = is_node_alive and not actor.is_ready
        self.remove(actor, error, block_place=failed_to_start)
        if failed_to_start and self.ready():
            self._warn_of_failed_start(error)
        elif failed_to_start:
            self._start_errors.append(error)
        # While none can start, two replace each one, so that a large cluster is tried in few rounds.
        self._add_actors(2 if self._start_errors else 1)

    def _add_actors(self, count: int) -> None:
        self.scale_up_to(min(len(self.active()) + count, self.scaler.initial_target()))

    def _mark_placed(self, actor: TrackedActor, node_id: str) -> None:
        actor.node_id = node_id
        actor.is_placed = True
        self.on_placed(actor)

    def _replace_draining(self) -> None:
        """Start the replacement at once, and remove the old actor when it has finished its requests."""
        draining_ids = draining_nodes()
        for actor in self.placed():
            if actor.node_id in draining_ids:
                actor.is_draining = True
                self._add_actors(1)
        for actor in list(self.actors):
            if actor.is_draining and not actor.requests:
                self.remove(actor)

    def _replace_if_hung(self, actor: TrackedActor, seconds: float, is_loading: bool) -> None:
        actor.health.tick(seconds)
        hang = actor.health.describe_hang(is_loading, self.probe.grace_seconds)
        if hang:
            error = WorkerLost(f"A {self.role} on node {actor.node_id:.8} {hang}, and was ended.")
            _log.warning("%s", error)
            self._replace(actor, error)
        elif actor.health.is_check_due():
            actor.health.is_check_in_flight = True
            check_health = actor.handle.check_health.options(concurrency_group=HEALTH_CHECK_GROUP)
            self.on_reply(actor, check_health.remote(self.probe.read), self._on_health_checked)

    def _on_health_checked(self, actor: TrackedActor, progress: object) -> None:
        has_progressed = actor.health.record_check(progress)
        if has_progressed and not actor.is_ready:
            for other in self.actors:
                if not other.is_ready:  # it may be waiting for this actor's download
                    other.health.seconds_without_progress = 0.0

    def _review_blocked_places(self, seconds: float) -> None:
        """Retry a blocked place when its backoff is over or no other is left, and in the end give up."""
        self.scheduler.unblock_lost_nodes()
        backoff = self.scheduler.backoff
        if self._start_errors and not self.placed():
            self._seconds_without_place += seconds
            has_timed_out = self._seconds_without_place > START_TIMEOUT_SECONDS
            if has_timed_out or not self.scheduler.has_untried_place():
                if len(self._start_errors) >= MAX_ATTEMPTS:
                    self._give_up()
                self._retry_places_of(backoff.blocked())
        is_trying_new_places = bool(self.placed()) and not self.ready()
        if not is_trying_new_places:
            self._retry_places_of(backoff.expired())

    def _retry_places_of(self, failed_actors: list[TrackedActor]) -> None:
        if not failed_actors:
            return
        self.scheduler.backoff.unblock(failed_actors)
        for actor in self.active():
            if not actor.is_placed and not actor.gpus:  # its label selector may still exclude those nodes
                self.remove(actor)
        self._add_actors(len(failed_actors))

    def _give_up(self) -> None:
        """Fail the pool, or only the calls that failed: those may concern one adapter of several."""
        if not self.calls.finish_failed():
            raise self._start_errors[-1]
        self._clear_start_errors()

    def _clear_start_errors(self) -> None:
        self._start_errors = []
        self._seconds_without_place = 0.0

    def _warn_of_failed_start(self, error: Exception) -> None:
        _log.warning("A %s could not start, and the run goes on: %s", self.role, summarize(cause_of(error)))
