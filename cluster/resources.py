"""How many replicas and sandboxes a cluster gets, and where."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import ray

from ..schemas.errors import InputError
from ..schemas.generation import Placement
from . import autoscaler

# What an actor reserves. It is small so that a node with one CPU can host a replica and a sandbox.
ACTOR_CPUS = 0.125


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    id: str = ""
    memory: float = 0  # bytes


def alive_nodes() -> list[Node]:
    """Return the nodes that take work. One that is draining does not."""
    draining = draining_nodes()
    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    found = [(node["NodeID"], node["Resources"]) for node in alive if node["NodeID"] not in draining]
    return [Node(own.get("CPU", 0), own.get("GPU", 0), name, own.get("memory", 0)) for name, own in found]


def draining_nodes() -> set[str]:
    """Return the ids of the nodes that are about to go, as after a spot notice."""
    return set(ray._private.state.state.get_draining_nodes())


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
        can_grow = autoscaler.can_add_nodes()
        if can_grow and gpus and not any(node.gpus for node in alive_nodes()):
            autoscaler.request_node({"GPU": 1}, stop)
        if can_grow and not any(node.cpus for node in alive_nodes()):
            autoscaler.request_node({"CPU": ACTOR_CPUS}, stop)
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
