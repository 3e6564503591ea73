"""How many actors a crew has, and where. It grows with a backlog, which makes an autoscaler add nodes."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray.util.placement_group import placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from . import autoscaler
from .actor import Host
from .quarantine import Post, Quarantine
from .resources import ACTOR_CPUS, Resources, alive_nodes
from .shipping import shipping

ALL_THAT_FIT = 1, None  # the least and the most actors
IDLE_SECONDS = 10.0
_BACKLOG_SECONDS = 2.0
_SCOUT_CPUS = 0.001
_MOST_NEW_NODES = 3  # that an autoscaler is asked for when actors cannot start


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
        self.quarantine = Quarantine()

    @property
    def wanted(self) -> str:
        return f"{self.gpus:g} free GPU(s)" if self.gpus else "a node with a free CPU"

    def for_tasks(self, tasks: int | None) -> int:
        least, most = self._bounds()
        return min(max(least, self._room(), 1), most, tasks or most)

    def needed(self, ready: int, backlog: bool, has_work: bool, now: float) -> int:
        self._backlog_since = min(self._backlog_since, now) if backlog and ready else math.inf
        if now - self._backlog_since < _BACKLOG_SECONDS:
            self._recall_scout()
            return int(has_work)
        most, can_grow = self._bounds()[1], self._resources.can_grow
        if self.gpus:
            return min(most, max(self._room(), 2 * ready * can_grow, 1))
        # An actor reserves too little CPU to need a new node, so a placement group asks for one.
        if self._scout and self._scout.wait(0.001):
            self._recall_scout()
            self._looked = 0
        nodes = len(self._now().working_nodes)
        if can_grow and not self._scout and self._room() <= ready < most:
            self._scout = placement_group(
                [{"CPU": _SCOUT_CPUS}] * (nodes + min(ready, most - ready)), "STRICT_SPREAD"
            )
        return min(most, max(1, self._room()))

    def can_spare(self, members: int, idle_seconds: float) -> bool:
        return members > self._bounds()[0] and idle_seconds > IDLE_SECONDS

    def hire(self, others: Sequence[Post]) -> Post | None:
        """Start an actor, unless every node that there can be is in quarantine."""
        # A pulse has a thread of its own, so that slow calls cannot hold it up.
        host: Any = ray.remote(concurrency_groups={"pulse": 1})(Host)  # type: ignore[call-overload]
        options = {"num_cpus": ACTOR_CPUS, "num_gpus": self.gpus, "max_concurrency": 16, **shipping()}
        post, avoided = Post(None, self.gpus), self.quarantine.avoided_nodes()
        if self.gpus:  # a group keeps its GPUs after its actor has ended
            post.group = placement_group([self._bundle()])
        elif avoided and not self._usable().working_nodes:
            if not self._resources.can_grow:
                return None
            elsewhere = {"ray.io/node-id": f"!in({','.join(avoided)})"}
            post.group = placement_group([self._bundle()], bundle_label_selector=[elsewhere])
        if post.group:
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(post.group, 0, True)
        else:
            options["scheduling_strategy"] = self._near(post, others)
        post.actor = host.options(**options).remote()
        return post

    def has_lost_node(self, post: Post) -> bool:
        if post.group and not post.node:  # its actor ended before it could say where it was
            post.node = placement_group_table(post.group)["bundles_to_node_id"].get(0, "")
        self._looked = 0
        return bool(post.node) and all(node.id != post.node for node in self._now().nodes)

    def has_untried_place(self) -> bool:
        """Whether a place outside quarantine exists, though it may be busy, or an autoscaler may add one."""
        if self._usable().usual_count(self.gpus):
            return True
        may_ask = self._resources.can_grow and len(self.quarantine.failures) < _MOST_NEW_NODES
        return may_ask and not autoscaler.refuses(self._bundle())

    def release_lost_places(self) -> None:
        """Ray would move a lost node's group to another node, and reserve good GPUs there."""
        if held := self.quarantine.held():
            alive = {node.id for node in self._now().nodes}
            self.quarantine.release([post for post in held if post.node not in alive])

    def close(self) -> None:
        self._recall_scout()
        self.quarantine.release(self.quarantine.held())

    def _recall_scout(self) -> None:
        if self._scout:
            remove_placement_group(self._scout)
            self._scout = None

    def _bundle(self) -> dict[str, float]:
        return {"CPU": ACTOR_CPUS, "GPU": self.gpus} if self.gpus else {"CPU": ACTOR_CPUS}

    def _near(self, post: Post, others: Sequence[Post]) -> Any:
        """Take the node with the most CPUs that neither GPUs nor this crew's other actors keep busy."""
        taken = [other.node for other in others]
        nodes = sorted(
            self._usable().working_nodes, key=lambda node: (taken.count(node.id), node.gpus - node.cpus)
        )
        any_will_do = not self.quarantine.failures
        if not nodes or (any_will_do and self._sharers() > 1):
            return "SPREAD"
        post.node = nodes[0].id
        return NodeAffinitySchedulingStrategy(post.node, soft=True, _spill_on_unavailable=any_will_do)

    def _bounds(self) -> tuple[int, int]:
        least, most = self._pool
        return math.ceil(least / self._sharers()), max(1, (most or 1 << 20) // self._sharers())

    def _room(self) -> int:
        """This crew's share of what is there now."""
        return math.ceil(self._usable().usual_count(self.gpus) / self._sharers())

    def _usable(self) -> Resources:
        return replace(self._now(), nodes=self.quarantine.remaining(self._now().nodes))

    def _now(self) -> Resources:
        if time.monotonic() - self._looked > 1:
            self._resources, self._looked = replace(self._resources, nodes=alive_nodes()), time.monotonic()
        return self._resources
