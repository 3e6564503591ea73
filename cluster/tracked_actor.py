"""The driver's record of one actor: its handle, where it runs, and the requests that it has."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.placement_group import remove_placement_group

from .actor import RUNNING_SHARE, QueuedRequest
from .health import HealthMonitor
from .pending_request import PendingRequest


@dataclass(eq=False)
class TrackedActor:
    """An actor is first pending, then placed on a node, and ready once its worker has loaded."""

    handle: Any
    gpus: float
    node_id: str = ""  # where it runs or, while it is pending, where it was sent
    placement_group: Any = None
    is_placed: bool = False
    capacity: int = 0  # the total weight of requests that it takes; 0 until it is ready
    load: int = 0  # the total weight of its requests
    requests: dict[int, PendingRequest] = field(default_factory=dict)  # by id
    idle_since: float = field(default_factory=time.monotonic)
    has_exclusive_request: bool = False  # one that must run alone
    is_dropping_queued: bool = False  # a `drop_queued` call is in flight
    is_draining: bool = False
    health: HealthMonitor = field(default_factory=HealthMonitor)

    @property
    def is_ready(self) -> bool:
        return self.capacity > 0

    @property
    def has_queued_requests(self) -> bool:
        """Whether it has more requests than it runs at once."""
        return len(self.requests) > 1 and self.load > RUNNING_SHARE * self.capacity + 1

    def take_requests(
        self, waiting: deque[PendingRequest], max_requests: int, request_ids: Iterator[int]
    ) -> list[QueuedRequest]:
        """Move as many waiting requests here as fit, and return them as a batch to send to the actor."""
        batch = []
        while waiting and self.load < self.capacity and len(self.requests) < max_requests:
            must_run_alone = waiting[0].must_run_alone
            if self.has_exclusive_request or (must_run_alone and self.load):
                break
            pending = waiting.popleft()
            if pending.cancelled and pending.cancelled.is_set():
                continue
            request_id = next(request_ids)
            self.requests[request_id] = pending
            self.load += pending.weight
            self.has_exclusive_request = must_run_alone
            batch.append((request_id, pending.weight, pending.request))
        return batch

    def pop_request(self, request_id: int) -> PendingRequest:
        pending = self.requests.pop(request_id)
        self.load -= pending.weight
        if not self.load:
            self.idle_since = time.monotonic()
            self.has_exclusive_request = False
        return pending

    def kill(self) -> None:
        """If the actor does not respond, Ray kills its whole process group."""
        ray.kill(self.handle)

    def release_resources(self) -> None:
        if self.placement_group:
            remove_placement_group(self.placement_group)
