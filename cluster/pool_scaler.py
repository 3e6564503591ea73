"""How many actors a pool should have. It grows while requests queue, which makes an autoscaler add nodes."""

import math
from typing import Any

from ray.util.placement_group import placement_group, remove_placement_group

from .actor_scheduler import ActorScheduler

type PoolSize = tuple[int, int | None]  # the minimum and the maximum number of actors

ALL_THAT_FIT: PoolSize = (1, None)
IDLE_SECONDS = 10.0  # after which an actor is removed
_UPSCALE_DELAY_SECONDS = 2.0  # that a backlog must last
_UNLIMITED_ACTORS = 1 << 20
_PLACEHOLDER_CPUS = 0.001  # so little that it fits beside anything on the nodes that exist
_POLL_SECONDS = 0.001


class PoolScaler:
    def __init__(self, scheduler: ActorScheduler, size: PoolSize) -> None:
        """`size` is divided among the pools that share the cluster."""
        self._scheduler = scheduler
        self._size = size
        self._backlog_since = math.inf
        self._node_request: Any = None  # a placement group that only makes the autoscaler add nodes

    def initial_target(self, request_count: int | None = None) -> int:
        """Return how many actors to start at once for this many requests. None means a great many."""
        target = max(self._min_actors(), self._scheduler.count_fitting_actors(), 1)
        target = min(target, self._max_actors())
        return min(target, request_count) if request_count else target

    def target(self, ready: int, has_backlog: bool, has_work: bool, now: float) -> int:
        """Return how many actors the pool should have at least, given that `ready` of them are ready."""
        if has_backlog and ready:
            self._backlog_since = min(self._backlog_since, now)
        else:
            self._backlog_since = math.inf
        if now - self._backlog_since < _UPSCALE_DELAY_SECONDS:
            self._cancel_node_request()
            return 1 if has_work else 0

        if not self._scheduler.gpus:
            self._request_cpu_nodes(ready)
        target = max(1, self._scheduler.count_fitting_actors())
        if self._scheduler.gpus and self._scheduler.can_add_nodes:
            target = max(target, 2 * ready)  # the actors that do not fit make the autoscaler add nodes
        return min(target, self._max_actors())

    def can_remove_actor(self, actor_count: int, idle_seconds: float) -> bool:
        return actor_count > self._min_actors() and idle_seconds > IDLE_SECONDS

    def close(self) -> None:
        self._cancel_node_request()

    def _request_cpu_nodes(self, ready: int) -> None:
        """Ask for up to twice the nodes. A pending actor would not, since it reserves so little CPU."""
        if self._node_request and self._node_request.wait(_POLL_SECONDS):  # the nodes have come
            self._cancel_node_request()
            self._scheduler.clear_node_cache()
        if self._node_request or not self._scheduler.can_add_nodes:
            return
        max_actors = self._max_actors()
        if self._scheduler.count_fitting_actors() <= ready < max_actors:
            current_nodes = len(self._scheduler.current_resources().working_nodes)
            new_nodes = min(ready, max_actors - ready)
            bundles = [{"CPU": _PLACEHOLDER_CPUS}] * (current_nodes + new_nodes)
            self._node_request = placement_group(bundles, "STRICT_SPREAD")

    def _cancel_node_request(self) -> None:
        if self._node_request:
            remove_placement_group(self._node_request)
            self._node_request = None

    def _min_actors(self) -> int:
        minimum, _ = self._size
        return math.ceil(minimum / self._scheduler.count_pools())

    def _max_actors(self) -> int:
        _, maximum = self._size
        return max(1, (maximum or _UNLIMITED_ACTORS) // self._scheduler.count_pools())
