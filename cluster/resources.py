"""How many replicas and sandboxes a cluster gets, and where."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import ray
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.util.placement_group import placement_group, remove_placement_group

from ..schemas.errors import InputError
from ..schemas.generation import Placement

# What an actor reserves. It is small so that a node with one CPU can host a replica and a sandbox.
ACTOR_CPUS = 0.125
_SILENT_SECONDS = 10  # after which a cluster is taken to have no autoscaler that reports


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    id: str = ""
    memory: float = 0  # bytes


def alive_nodes() -> list[Node]:
    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    found = [(node["NodeID"], node["Resources"]) for node in alive]
    return [Node(own.get("CPU", 0), own.get("GPU", 0), name, own.get("memory", 0)) for name, own in found]


def _beckon(bundle: dict[str, float], gcs: Any, stop: Callable[[], object]) -> None:
    """Ask for a node. Ray does not tell what kinds an autoscaler has, only when none of them will do."""
    group, started = placement_group([bundle]), time.monotonic()
    try:
        while not group.wait(0.5):
            stop()
            state = GetClusterStatusReply.FromString(gcs.get_cluster_status(timeout_s=30)).autoscaling_state
            asked = (own for gang in state.infeasible_gang_resource_requests for own in gang.requests)
            is_silent = not state.autoscaler_state_version and time.monotonic() - started > _SILENT_SECONDS
            if is_silent or any(dict(own.resources_bundle) == bundle for own in asked):
                return
    finally:
        remove_placement_group(group)


@dataclass(frozen=True)
class Resources:
    nodes: list[Node]
    free_gpus: float
    can_grow: bool = False  # an autoscaler runs it, though Ray does not tell with what kinds of node

    @classmethod
    def now(cls, gpus: bool = False, stop: Callable[[], object] = lambda: None) -> Resources:
        """On an elastic cluster, first wait for a node with CPUs or, if asked and if it has such, GPUs.

        `stop` is called while it waits.
        """
        worker: Any = ray._private.worker.global_worker
        can_grow = any(info.instance_id for info in worker.gcs_client.get_all_node_info().values())
        if can_grow and gpus and not any(node.gpus for node in alive_nodes()):
            _beckon({"GPU": 1}, worker.gcs_client, stop)
        if can_grow and not any(node.cpus for node in alive_nodes()):
            _beckon({"CPU": ACTOR_CPUS}, worker.gcs_client, stop)
        return cls(alive_nodes(), ray.available_resources().get("GPU", 0), can_grow)

    def require_cpus(self) -> None:
        if not (self.room_for(0) or self.can_grow):
            raise InputError("The cluster has no CPUs, and cannot grow. Add a worker node.")

    @property
    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.cpus]

    def room_for(self, gpus: float) -> int:
        """How many replicas of this size the cluster holds now."""

        def fitting(node: Node) -> int:
            by_cpu = int(node.cpus / ACTOR_CPUS) - 1  # one place is a sandbox's
            if not gpus:
                return max(0, by_cpu)
            by_gpu = int(node.gpus // gpus) if gpus >= 1 else int(node.gpus) * int(1 / gpus)
            return max(0, min(by_cpu, by_gpu))

        return sum(map(fitting, self.nodes))

    def gpus_each(self, asked: float | None) -> float:
        return asked if asked is not None else 1 if self.room_for(1) else 0

    def usual_count(self, gpus: float) -> int:
        """As many actors as the GPUs hold, or else one on each node."""
        return self.room_for(gpus) if gpus else len(self.working_nodes)

    def plan(self, replicas: int | None, gpus: float | None) -> tuple[int, Placement]:
        gpus = self.gpus_each(gpus)
        if replicas is None:
            free = self.free_gpus / gpus if gpus else inf
            replicas = max(1, int(min(free, self.usual_count(gpus))))
        if replicas > self.room_for(gpus) and not self.can_grow:
            have = sum(node.gpus for node in self.nodes), sum(node.cpus for node in self.nodes)
            raise InputError(
                f"{replicas} replica(s) with {gpus:g} GPU(s) each do not fit: the cluster has "
                f"{have[0]:g} GPU(s) and "
                f"{have[1]:g} CPU(s) on {len(self.nodes)} node(s), and cannot grow to hold more than "
                f"{self.room_for(gpus)}. Lower --replicas or --gpus-per-replica."
            )
        cpus = [node.cpus for node in self.nodes]
        threads = min(sum(cpus) // max(1, min(replicas, self.room_for(gpus))), max(cpus))
        return replicas, Placement(gpus, max(1, int(threads)))

    def plan_trials(self, trials: int, workers: int | None, memory: int) -> tuple[int, Placement]:
        """A trial takes a GPU, or as few CPUs as let all run at once, and at least its share of memory."""
        self.require_cpus()
        if gpus := int(sum(node.gpus for node in self.nodes)):
            return workers or (trials if self.can_grow else gpus), Placement(1, 1)
        room = sum(max(1, int(min(node.cpus, node.memory // memory))) for node in self.working_nodes)
        cpus, room = [node.cpus for node in self.working_nodes] or [1], room or 1
        threads = max(1, int(min(sum(cpus) // min(trials, workers or room), min(cpus))))
        return workers or (trials if self.can_grow else room), Placement(0, threads)
