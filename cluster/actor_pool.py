"""A pool of Ray actors that acts as one worker: it spreads requests over them and retries failed ones."""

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

from ..schemas.errors import InputError, RequestFailed, RequestKilledWorker, RunError, WorkerLost
from .actor import Failure
from .actor_replacement import ActorManager
from .actor_scheduler import ActorScheduler
from .faults import MAX_ATTEMPTS, is_actor_lost, is_input_error, summarize, to_user_error
from .pending_request import PendingRequest
from .pool_scaler import PoolScaler, PoolSize
from .progress_probes import ProgressProbe
from .tracked_actor import TrackedActor
from .worker_calls import WorkerCall, WorkerCalls

_TICK_SECONDS = 0.5
_MAX_TICK_SECONDS = 2.0  # a longer gap is the driver's own delay, and counts against no actor
_CLOSE_TIMEOUT_SECONDS = 10
_OVERSUBSCRIPTION = 1.25
_NEARLY_IDLE_SHARE = 0.25  # an actor with less of its capacity in use takes over requests from the busiest

# The loop pauses between rounds of sending, so that requests go in batches. The pause is a moving average
# that settles at 40 times the duration of a round, which keeps sending to a small share of one core.
_PAUSE_DECAY = 0.8
_PAUSE_PER_SENDING_SECOND = 8
_MAX_PAUSE_SECONDS = 0.1
_TIMER_SLACK_SECONDS = 0.001

# Loads a worker. Returns its capacity, and any information about it for the pool's user.
type LoadWorker = Callable[[Any], tuple[int, Any]]


class ActorPool[Request]:
    """One thread runs an event loop, which owns the pool's state. Other threads send it events."""

    def __init__(
        self,
        role: str,
        make_worker: Callable[[], Any],
        scheduler: ActorScheduler,
        size: PoolSize,
        probe: ProgressProbe | None = None,
    ) -> None:
        """`role` is what messages call an actor, such as "replica"."""
        self.capacity = 1
        self._role = role
        self._make_worker = make_worker
        self._load_worker: LoadWorker | None = None
        self._scheduler = scheduler
        self._scaler = PoolScaler(scheduler, size)
        self._calls = WorkerCalls(role)
        self._events: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None ends the loop
        self._manager = ActorManager(
            role,
            scheduler,
            self._scaler,
            self._calls,
            probe or ProgressProbe(),
            call_soon=self._events.put,
            on_placed=self._on_actor_placed,
            on_removed=self._on_actor_removed,
        )
        self._waiting: deque[PendingRequest] = deque()
        self._request_ids = count()
        self._should_send = False  # something has happened since the last round of sending
        self._first_worker_info: Future[Any] = Future()
        self._failure: BaseException | None = None
        self._failure_lock = threading.Lock()
        self._thread = threading.Thread(target=self._run_event_loop, daemon=True)
        self._thread.start()

    def weight(self, request: Request) -> int:
        """Return how much of an actor's capacity the request takes."""
        return 1

    def call_any(self, function: Callable[[Any], Any]) -> Any:
        """Return `function(worker)` from any one actor. Its worker need not have loaded."""
        with self._calls.track(function) as call:
            if self._failure:
                raise self._failure
            self._events.put(self._send_calls)
            return call.result()

    def start(self, load_worker: LoadWorker, restart_actors: bool = False) -> None:
        """Run `load_worker` on every actor, present and future. An actor gets requests once it returns."""
        if self._first_worker_info.done() and not self._failure:
            self._first_worker_info = Future()
        self._events.put(partial(self._start, load_worker, restart_actors))

    def scale_for(self, request_count: int | None) -> None:
        """Start actors for this many requests now, without waiting for a backlog. None means a great many."""
        self._events.put(lambda: self._manager.scale_up_to(self._scaler.initial_target(request_count)))

    def wait_until_ready(self) -> Any:
        """Wait for the first actor to load, and return the information that `load_worker` gave about it."""
        return self._first_worker_info.result()

    def submit(self, request: Request, cancelled: threading.Event | None = None) -> PendingRequest:
        """Once `cancelled` is set, the request is dropped instead of being sent to an actor."""
        pending = PendingRequest(request, self.weight(request), cancelled)
        self._waiting.append(pending)
        if self._failure:
            self._fail(self._failure)
        elif not self._should_send:
            self._should_send = True
            self._events.put(_wake_up)
        return pending

    def nodes(self) -> set[str]:
        return {actor.node_id for actor in self._manager.placed()}

    def state(self) -> dict[str, Any]:
        actors = list(self._manager.actors)
        ready = len([actor for actor in actors if actor.is_ready])
        return {"ready": ready, "starting": len(actors) - ready, "waits_for": self._manager.waits_for()}

    def close(self) -> None:
        self._events.put(None)
        self._thread.join()
        self._fail(self._failure or RunError("The run was stopped"))
        with self._failure_lock:
            actors = self._manager.actors
            self._manager.actors = []
        closing = [actor.handle.close.remote() for actor in actors if actor.is_ready]
        with suppress(ray.exceptions.RayError):
            ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_TIMEOUT_SECONDS)
        for actor in actors:
            actor.kill()
            actor.release_resources()
        self._scaler.close()
        self._scheduler.close()

    # The event loop

    def _run_event_loop(self) -> None:
        last_tick = time.monotonic()
        last_send = 0.0
        pause = 0.0
        while True:
            timeout = pause + _TIMER_SLACK_SECONDS if self._should_send else _TICK_SECONDS
            try:
                event = self._events.get(timeout=timeout)
            except Empty:
                event = _wake_up
            if event is None:
                return
            if self._failure is not None:
                continue
            try:
                event()
                if event is not _wake_up:
                    self._should_send = True
                now = time.monotonic()
                if now - last_tick > _TICK_SECONDS or not self._manager.actors:
                    self._tick(now, min(now - last_tick, _MAX_TICK_SECONDS))
                    last_tick = now
                if self._should_send and now - last_send > pause:
                    last_send = now
                    self._should_send = False
                    self._send_requests()
                    pause = _next_pause(pause, sending_seconds=time.monotonic() - now)
            except Exception as error:
                self._should_send = False
                self._fail(to_user_error(self._role, error))

    def _tick(self, now: float, seconds: float) -> None:
        self._manager.tick(seconds, is_pool_started=self._load_worker is not None)
        for actor in self._manager.actors:
            if actor.is_draining:
                self._reclaim_queued(actor, share=1.0)
        self._autoscale(now)
        self._send_calls()

    def _fail(self, failure: BaseException) -> None:
        """Raise this error in everyone who waits for the pool, now or later."""
        with self._failure_lock:
            self._failure = failure
            unfinished = [self._waiting.popleft() for _ in range(len(self._waiting))]
            for actor in self._manager.actors:
                unfinished += list(actor.requests.values())
            unfinished += self._calls.unfinished()
            for pending in unfinished:
                pending.finish(error=failure)
            if not self._first_worker_info.done():
                self._first_worker_info.set_exception(failure)

    # Actors that come and go

    def _start(self, load_worker: LoadWorker, restart_actors: bool) -> None:
        if restart_actors:
            for actor in list(self._manager.actors):
                self._manager.remove(actor)
        self._load_worker = load_worker
        for actor in self._manager.placed():
            self._on_actor_placed(actor)
        self._manager.scale_up_to(1)

    def _on_actor_placed(self, actor: TrackedActor) -> None:
        if self._load_worker:
            loaded = actor.handle.call.remote(self._make_worker, self._load_worker)
            self._manager.on_reply(actor, loaded, self._on_worker_loaded)
        self._send_calls()

    def _on_worker_loaded(self, actor: TrackedActor, reply: tuple[int, Any]) -> None:
        capacity, worker_info = reply
        self._manager.mark_ready(actor, capacity)
        self._collect_responses(actor)
        self._update_capacity()
        with self._failure_lock:
            if not self._first_worker_info.done():
                self._first_worker_info.set_result(worker_info)

    def _on_actor_removed(self, actor: TrackedActor, error: Exception | None) -> None:
        """Put the actor's requests back at the front of the queue, except one that keeps killing actors."""
        for pending in reversed(actor.requests.values()):
            if pending.actor_losses < MAX_ATTEMPTS:
                self._waiting.appendleft(pending)
            else:
                cause = summarize(error) if error else None
                pending.finish(error=RequestKilledWorker(f"it ended its {self._role}: {cause}"))
        self._should_send = True
        self._update_capacity()

    def _update_capacity(self) -> None:
        """Accept 25% more than the actors take, plus one actor's worth, so that a queue triggers scaling."""
        capacities = [actor.capacity for actor in self._manager.actors]
        self.capacity = max(1, int(_OVERSUBSCRIPTION * sum(capacities)) + max(capacities, default=0))

    def _autoscale(self, now: float) -> None:
        ready = self._manager.ready()
        has_calls = bool(self._calls.unfinished())
        are_all_busy = bool(ready) and all(actor.has_queued_requests for actor in ready)
        has_backlog = bool(self._waiting) or are_all_busy
        is_starting = self._load_worker is not None and not self._first_worker_info.done()
        has_work = bool(self._waiting) or has_calls or is_starting
        self._manager.scale_up_to(self._scaler.target(len(ready), has_backlog, has_work, now))
        if ready:
            self._remove_idle_actors(now, is_pool_busy=has_backlog or has_calls)

    def _remove_idle_actors(self, now: float, is_pool_busy: bool) -> None:
        # Pending actors go first, or the autoscaler would start a node for them that nothing needs.
        for actor in sorted(self._manager.active(), key=lambda actor: actor.is_placed):
            is_loading = actor.is_placed and not actor.is_ready
            if is_pool_busy or actor.load or is_loading:
                actor.idle_since = now
            elif self._scaler.can_remove_actor(len(self._manager.active()), now - actor.idle_since):
                self._manager.remove(actor)

    # Requests

    def _send_requests(self) -> None:
        ready = sorted(self._manager.ready(), key=lambda actor: actor.load)
        if not ready:
            return
        # When there are few requests, leave a share for the actors that are still loading.
        request_count = len(self._waiting) + sum(len(actor.requests) for actor in ready)
        fair_share = math.ceil(request_count / len(self._manager.placed()))
        for actor in ready:
            batch = actor.take_requests(self._waiting, fair_share, self._request_ids)
            if batch:
                submitted = actor.handle.submit.remote(pickle.dumps(batch))
                self._manager.on_reply(actor, submitted, lambda *_: None)  # only an error matters

        idlest, busiest = ready[0], ready[-1]
        is_nearly_idle = idlest.load < _NEARLY_IDLE_SHARE * idlest.capacity
        if not self._waiting and is_nearly_idle and busiest.has_queued_requests:
            self._reclaim_queued(busiest, share=0.5)

    def _collect_responses(self, actor: TrackedActor) -> None:
        self._manager.on_reply(actor, actor.handle.collect.remote(), self._on_responses)

    def _on_responses(self, actor: TrackedActor, batch: bytes) -> None:
        actor.health.reset()
        self._collect_responses(actor)
        for request_id, response in pickle.loads(batch):
            if type(response) is not Failure:
                actor.pop_request(request_id).finish(response)
            elif isinstance(response.error, WorkerLost):
                raise response.error  # the manager replaces the actor
            else:
                self._retry_or_fail(actor.pop_request(request_id), response.error)

    def _retry_or_fail(self, pending: PendingRequest, error: BaseException) -> None:
        pending.failures += 1
        if isinstance(error, InputError):
            pending.finish(error=error)
        elif pending.failures < MAX_ATTEMPTS:
            self._waiting.appendleft(pending)
        else:
            pending.finish(error=RequestFailed(summarize(error)))

    def _reclaim_queued(self, actor: TrackedActor, share: float) -> None:
        """Take back this share of the requests that the actor has not started."""
        if not actor.is_dropping_queued:
            actor.is_dropping_queued = True
            self._manager.on_reply(actor, actor.handle.drop_queued.remote(share), self._on_reclaimed)

    def _on_reclaimed(self, actor: TrackedActor, request_ids: list[int]) -> None:
        actor.is_dropping_queued = False
        self._waiting.extendleft(actor.pop_request(request_id) for request_id in request_ids)

    # Calls from `call_any`

    def _send_calls(self) -> None:
        for call, actor in self._calls.assign(self._manager.placed()):
            reply = actor.handle.call.remote(self._make_worker, call.request)
            self._manager.on_reply(
                actor, reply, partial(self._on_call_result, call), partial(self._on_call_error, call)
            )

    def _on_call_result(self, call: WorkerCall, actor: TrackedActor, result: Any) -> None:
        actor.health.reset()
        call.finish(result)

    def _on_call_error(self, call: WorkerCall, actor: TrackedActor, error: Exception) -> None:
        is_any_ready = actor.is_ready or bool(self._manager.ready())
        if is_input_error(error):
            call.finish(error=to_user_error(self._role, error))
        elif is_actor_lost(error) or not is_any_ready:
            self._manager.replace_lost(actor, error)
        else:  # actors of this pool can start, so the call is at fault
            call.running_on.remove(actor)
            call.last_error = error
            call.failures += 1


def _next_pause(pause: float, sending_seconds: float) -> float:
    return min(_MAX_PAUSE_SECONDS, _PAUSE_DECAY * pause + _PAUSE_PER_SENDING_SECOND * sending_seconds)


def _wake_up() -> None:
    """The event that only makes the loop run."""
