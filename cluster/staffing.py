"""How many actors a crew has, and where. It grows with a backlog, which makes an autoscaler add nodes."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from .host import Host
from .resources import ACTOR_CPUS, Resources, alive_nodes
from .shipping import shipping

ALL_THAT_FIT = 1, None  # the least and the most actors
IDLE_SECONDS = 10.0
_BACKLOG_SECONDS = 2.0
_SCOUT_CPUS = 0.001


@dataclass
class Post:
    actor: Any
    node: str = ""  # where it is, or is meant to be
    is_placed: bool = False
    group: Any = None

    def give_up(self) -> None:
        ray.kill(self.actor)
        if self.group:
            remove_placement_group(self.group)


class Staffing:
    def __init__(
        self,
        resources: Resources,
        pool: tuple[int, int | None],
        gpus: float,
        sharers: Callable[[], int] = lambda: 1,
    ) -> None:
        """The pool's bounds are shared among as many crews as `sharers` says."""
        self.gpus, self._resources, self._pool, self._sharers = gpus, resources, pool, sharers
        self._looked, self._backlog_since = time.monotonic(), math.inf
        self._scout: Any = None

    @property
    def wanted(self) -> str:
        return f"{self.gpus:g} free GPU(s)" if self.gpus else "a node with a free CPU"

    def for_tasks(self, tasks: int | None) -> int:
        least, most = self._bounds()
        return min(max(least, self._room(), 1), most, tasks or most)

    def needed(self, ready: int, backlog: bool, has_work: bool, now: float) -> int:
        self._backlog_since = min(self._backlog_since, now) if backlog and ready else math.inf
        if now - self._backlog_since < _BACKLOG_SECONDS:
            self.close()
            return int(has_work)
        most, can_grow = self._bounds()[1], self._resources.can_grow
        if self.gpus:
            return min(most, max(self._room(), 2 * ready * can_grow, 1))
        # An actor reserves too little CPU to need a new node, so a placement group asks for one.
        if self._scout and self._scout.wait(0.001):
            self.close()
            self._looked = 0
        nodes = len(self._now().working_nodes)
        if can_grow and not self._scout and self._room() <= ready < most:
            self._scout = placement_group(
                [{"CPU": _SCOUT_CPUS}] * (nodes + min(ready, most - ready)), "STRICT_SPREAD"
            )
        return min(most, max(1, self._room()))

    def can_spare(self, members: int, idle_seconds: float) -> bool:
        return members > self._bounds()[0] and idle_seconds > IDLE_SECONDS

    def hire(self, others: Sequence[Post]) -> Post:
        host: Any = ray.remote(Host)
        options = {"num_cpus": ACTOR_CPUS, "num_gpus": self.gpus, "max_concurrency": 16, **shipping()}
        post = Post(None)
        if self.gpus > 1:
            post.group = placement_group([{"CPU": ACTOR_CPUS, "GPU": self.gpus}], "STRICT_PACK")
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(post.group, 0, True)
        elif not self.gpus:
            options["scheduling_strategy"] = self._near(post, others)
        post.actor = host.options(**options).remote()
        return post

    def is_alive(self, node: str) -> bool:
        self._looked = 0
        return any(own.id == node for own in self._now().nodes)

    def close(self) -> None:
        if self._scout:
            remove_placement_group(self._scout)
            self._scout = None

    def _near(self, post: Post, others: Sequence[Post]) -> Any:
        """Take the node with the most CPUs that neither GPUs nor this crew's other actors keep busy."""
        taken = [other.node for other in others]
        nodes = sorted(
            self._now().working_nodes, key=lambda node: (taken.count(node.id), node.gpus - node.cpus)
        )
        if not nodes or self._sharers() > 1:
            return "SPREAD"
        post.node = nodes[0].id
        return NodeAffinitySchedulingStrategy(post.node, soft=True, _spill_on_unavailable=True)

    def _bounds(self) -> tuple[int, int]:
        least, most = self._pool
        return math.ceil(least / self._sharers()), max(1, (most or 1 << 20) // self._sharers())

    def _room(self) -> int:
        """This crew's share of what is there now."""
        return math.ceil(self._now().usual_count(self.gpus) / self._sharers())

    def _now(self) -> Resources:
        if time.monotonic() - self._looked > 1:
            self._resources, self._looked = replace(self._resources, nodes=alive_nodes()), time.monotonic()
        return self._resources
