"""How many replicas and sandboxes a cluster gets, and where."""

from dataclasses import dataclass
from typing import Any

import ray

from ..schemas.errors import InputError
from ..schemas.generation import Placement

# What an actor reserves. It is small so that a node with one CPU can host a replica and a sandbox.
ACTOR_CPUS = 0.125


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    id: str = ""
    memory: float = 0  # bytes


def _nodes() -> list[Node]:
    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    found = [(node["NodeID"], node["Resources"]) for node in alive]
    return [Node(own.get("CPU", 0), own.get("GPU", 0), name, own.get("memory", 0)) for name, own in found]


@dataclass(frozen=True)
class Resources:
    nodes: list[Node]
    free_gpus: float
    can_grow: bool = False  # an autoscaler runs it, though Ray does not tell with what kinds of node

    @classmethod
    def now(cls) -> "Resources":
        """On an elastic cluster with only its head, wait for a first worker, to see what workers have."""
        worker: Any = ray._private.worker.global_worker
        known = worker.gcs_client.get_all_node_info()
        can_grow = any(info.instance_id for info in known.values())
        if can_grow and not any(node.cpus for node in _nodes()):
            ray.get(ray.remote(num_cpus=ACTOR_CPUS)(lambda: None).remote())
        nodes, free = _nodes(), ray.available_resources().get("GPU", 0)
        return cls(nodes, free, can_grow)

    @property
    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.cpus]

    def room_for(self, gpus: int) -> int:
        """How many replicas of this size the cluster holds now."""

        def fitting(node: Node) -> int:
            by_cpu = int(node.cpus / ACTOR_CPUS) - 1  # one place is a sandbox's
            return max(0, min(by_cpu, int(node.gpus // gpus)) if gpus else by_cpu)

        return sum(map(fitting, self.nodes))

    def plan(self, replicas: int | None, gpus: int | None) -> tuple[int, Placement]:
        if gpus is None:
            gpus = 1 if self.room_for(1) else 0
        if replicas is None:
            usual = min(int(self.free_gpus // gpus), self.room_for(gpus)) if gpus else len(self.working_nodes)
            replicas = max(1, usual)
        if replicas > self.room_for(gpus) and not self.can_grow:
            have = sum(node.gpus for node in self.nodes), sum(node.cpus for node in self.nodes)
            raise InputError(
                f"{replicas} replica(s) with {gpus} GPU(s) each do not fit: the cluster has "
                f"{have[0]:g} GPU(s) and "
                f"{have[1]:g} CPU(s) on {len(self.nodes)} node(s), and cannot grow to hold more than "
                f"{self.room_for(gpus)}. Lower --replicas or --gpus-per-replica."
            )
        cpus = [node.cpus for node in self.nodes]
        threads = min(sum(cpus) // max(1, min(replicas, self.room_for(gpus))), max(cpus))
        return replicas, Placement(gpus, max(1, int(threads)))

    def plan_trials(self, trials: int, workers: int | None, memory: int) -> tuple[int, Placement]:
        """A trial takes a GPU, or as few CPUs as let all run at once, and at least its share of memory."""
        if not self.working_nodes:
            raise InputError("The cluster has no CPUs, and cannot grow. Add a worker node.")
        if gpus := int(sum(node.gpus for node in self.nodes)):
            return workers or (trials if self.can_grow else gpus), Placement(1, 1)
        room = sum(max(1, int(min(node.cpus, node.memory // memory))) for node in self.working_nodes)
        cpus = [node.cpus for node in self.working_nodes]
        threads = max(1, int(min(sum(cpus) // min(trials, workers or room), min(cpus))))
        return workers or (trials if self.can_grow else room), Placement(0, threads)
