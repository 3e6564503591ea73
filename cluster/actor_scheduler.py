"""Starts a pool's actors, and chooses the node or the placement group of each."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray.util.placement_group import placement_group, placement_group_table
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from . import autoscaler
from .actor import HEALTH_CHECK_GROUP, WorkerActor
from .resources import ACTOR_CPUS, Resources, alive_nodes
from .runtime_env import runtime_env_options
from .start_backoff import StartBackoff
from .tracked_actor import TrackedActor

_MAX_CONCURRENCY = 16  # `collect` and a slow load each hold a thread, and other calls must get through
_NODE_CACHE_SECONDS = 1.0
_MAX_FAILED_NODES = 3  # after failed starts on this many nodes, the autoscaler is asked for no more


class ActorScheduler:
    def __init__(self, resources: Resources, gpus: float, count_pools: Callable[[], int] = lambda: 1) -> None:
        """`gpus` is per actor. `count_pools` returns how many pools share the cluster now."""
        self.gpus = gpus
        self.count_pools = count_pools
        self.can_add_nodes = resources.can_grow
        self.backoff = StartBackoff()
        self._resources = resources
        self._nodes_read_time = time.monotonic()

    def describe_demand(self) -> str:
        return f"{self.gpus:g} free GPU(s)" if self.gpus else "a node with a free CPU"

    def start_actor(self, other_actors: Sequence[TrackedActor]) -> TrackedActor | None:
        """Return None if every node is blocked and the cluster cannot add one."""
        actor = TrackedActor(handle=None, gpus=self.gpus)
        blocked_node_ids = self.backoff.blocked_node_ids()
        if self.gpus:  # a placement group keeps its GPUs after the actor dies, which `StartBackoff` needs
            actor.placement_group = placement_group([self._bundle()])
        elif blocked_node_ids and not self._usable_resources().working_nodes:
            if not self.can_add_nodes:
                return None
            new_node = {"ray.io/node-id": f"!in({','.join(blocked_node_ids)})"}
            actor.placement_group = placement_group([self._bundle()], bundle_label_selector=[new_node])

        if actor.placement_group:
            strategy = PlacementGroupSchedulingStrategy(
                actor.placement_group,
                placement_group_bundle_index=0,
                placement_group_capture_child_tasks=True,
            )
        else:
            strategy = self._choose_node(actor, other_actors)
        actor_class: Any = ray.remote(concurrency_groups={HEALTH_CHECK_GROUP: 1})(WorkerActor)  # type: ignore[call-overload]
        actor.handle = actor_class.options(
            num_cpus=ACTOR_CPUS,
            num_gpus=self.gpus,
            max_concurrency=_MAX_CONCURRENCY,
            scheduling_strategy=strategy,
            **runtime_env_options(),
        ).remote()
        return actor

    def count_fitting_actors(self) -> int:
        """Return this pool's share of the actors that fit on the cluster now."""
        return math.ceil(self._usable_resources().default_actor_count(self.gpus) / self.count_pools())

    def is_node_lost(self, actor: TrackedActor) -> bool:
        if actor.placement_group and not actor.node_id:  # the actor died before it could report its node
            actor.node_id = placement_group_table(actor.placement_group)["bundles_to_node_id"].get(0, "")
        self.clear_node_cache()
        if not actor.node_id:
            return False
        return all(node.id != actor.node_id for node in self.current_resources().nodes)

    def has_untried_place(self) -> bool:
        """Whether an unblocked GPU or node exists, even a busy one, or an autoscaler may add one."""
        if self._usable_resources().default_actor_count(self.gpus):
            return True
        if not self.can_add_nodes or len(self.backoff.failures_by_node) >= _MAX_FAILED_NODES:
            return False
        return not autoscaler.is_infeasible(self._bundle())

    def unblock_lost_nodes(self) -> None:
        """Otherwise Ray would move a lost node's placement groups to another node, and block good GPUs."""
        blocked = self.backoff.blocked()
        if blocked:
            alive_ids = {node.id for node in self.current_resources().nodes}
            self.backoff.unblock([actor for actor in blocked if actor.node_id not in alive_ids])

    def current_resources(self) -> Resources:
        if time.monotonic() - self._nodes_read_time > _NODE_CACHE_SECONDS:
            self._resources = replace(self._resources, nodes=alive_nodes())
            self._nodes_read_time = time.monotonic()
        return self._resources

    def clear_node_cache(self) -> None:
        self._nodes_read_time = -math.inf

    def close(self) -> None:
        self.backoff.unblock(self.backoff.blocked())

    def _usable_resources(self) -> Resources:
        resources = self.current_resources()
        return replace(resources, nodes=self.backoff.without_blocked(resources.nodes))

    def _bundle(self) -> dict[str, float]:
        return {"CPU": ACTOR_CPUS, "GPU": self.gpus} if self.gpus else {"CPU": ACTOR_CPUS}

    def _choose_node(self, actor: TrackedActor, other_actors: Sequence[TrackedActor]) -> Any:
        """Return a scheduling strategy for an actor without GPUs, and set its `node_id` if that names a node.

        It prefers the node with the fewest of this pool's actors, then the one with the most CPUs to spare.
        """
        nodes = self._usable_resources().working_nodes
        any_node_will_do = not self.backoff.failures_by_node
        if not nodes or (any_node_will_do and self.count_pools() > 1):
            return "SPREAD"
        used_ids = [other.node_id for other in other_actors]
        # Every GPU keeps one CPU busy.
        best = min(nodes, key=lambda node: (used_ids.count(node.id), node.gpus - node.cpus))
        actor.node_id = best.id
        return NodeAffinitySchedulingStrategy(best.id, soft=True, _spill_on_unavailable=any_node_will_do)
