"""The CPUs and GPUs of a cluster, and how many replicas or trials fit on them."""

from collections.abc import Callable
from dataclasses import dataclass

import ray

from ..schemas.errors import InputError
from ..schemas.generation import Placement
from . import autoscaler

# What an actor reserves. It is small so that a node with one CPU can run a replica and a sandbox.
ACTOR_CPUS = 0.125


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    id: str = ""
    memory: float = 0  # bytes

    def room_for(self, gpus: float) -> int:
        """Return how many replicas fit here, if every one takes this many GPUs."""
        by_cpus = max(0, int(self.cpus / ACTOR_CPUS) - 1)  # leave room for a sandbox
        if not gpus:
            return by_cpus
        # A fraction of a GPU cannot span two of them.
        by_gpus = int(self.gpus // gpus) if gpus >= 1 else int(self.gpus) * int(1 / gpus)
        return max(0, min(by_cpus, by_gpus))


def alive_nodes() -> list[Node]:
    """Return the nodes that take work: those that are alive and not draining."""
    draining_ids = draining_nodes()
    nodes = []
    for node in ray.nodes():  # type: ignore[no-untyped-call]
        if node["Alive"] and node["NodeID"] not in draining_ids:
            totals = node["Resources"]
            nodes.append(
                Node(totals.get("CPU", 0), totals.get("GPU", 0), node["NodeID"], totals.get("memory", 0))
            )
    return nodes


def draining_nodes() -> set[str]:
    """Return the ids of the nodes that are about to go, as after a spot notice."""
    return set(ray._private.state.state.get_draining_nodes())


@dataclass(frozen=True)
class Resources:
    nodes: list[Node]
    free_gpus: float
    can_grow: bool = False  # an autoscaler can add nodes, though Ray does not say of what kinds

    @classmethod
    def now(cls, gpus: bool = False, check_stopped: Callable[[], object] = lambda: None) -> Resources:
        """Read the cluster's resources.

        An elastic cluster may have no workers yet, so first wait for a node with CPUs. With `gpus`, also wait
        for one with a GPU, if the autoscaler can add one. `check_stopped` may raise to end the wait.
        """
        can_grow = autoscaler.can_add_nodes()
        if can_grow and gpus and not any(node.gpus for node in alive_nodes()):
            autoscaler.request_node({"GPU": 1}, check_stopped)
        if can_grow and not any(node.cpus for node in alive_nodes()):
            autoscaler.request_node({"CPU": ACTOR_CPUS}, check_stopped)
        return cls(alive_nodes(), ray.available_resources().get("GPU", 0), can_grow)

    def require_cpus(self) -> None:
        if not (self.room_for(0) or self.can_grow):
            raise InputError("The cluster has no CPUs, and cannot grow. Add a worker node.")

    @property
    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.cpus]

    def room_for(self, gpus: float) -> int:
        """Return how many replicas fit on the cluster now, if every one takes this many GPUs."""
        return sum(node.room_for(gpus) for node in self.nodes)

    def gpus_per_actor(self, requested: float | None) -> float:
        """Return the GPUs per replica. The default is one, or none on a cluster without GPUs."""
        if requested is not None:
            return requested
        return 1 if self.room_for(1) else 0

    def default_actor_count(self, gpus: float) -> int:
        """Return the default number of actors: as many as the GPUs hold, or without GPUs one per node."""
        return self.room_for(gpus) if gpus else len(self.working_nodes)

    def plan(self, replicas: int | None, gpus: float | None) -> tuple[int, Placement]:
        """Return the number of replicas, and the GPUs and threads of one. None asks for the default."""
        gpus = self.gpus_per_actor(gpus)
        if replicas is None:
            replicas = self.default_actor_count(gpus)
            if gpus:
                replicas = min(replicas, int(self.free_gpus / gpus))
            replicas = max(1, replicas)

        room = self.room_for(gpus)
        node_cpus = [node.cpus for node in self.nodes]
        if replicas > room and not self.can_grow:
            total_gpus = sum(node.gpus for node in self.nodes)
            raise InputError(
                f"{replicas} replica(s) with {gpus:g} GPU(s) each do not fit: the cluster has "
                f"{total_gpus:g} GPU(s) and {sum(node_cpus):g} CPU(s) on {len(self.nodes)} node(s), and "
                f"cannot grow to hold more than {room}. Lower --replicas or --gpus-per-replica."
            )
        running = max(1, min(replicas, room))
        threads = min(sum(node_cpus) // running, max(node_cpus))
        return replicas, Placement(gpus, max(1, int(threads)))

    def plan_trials(self, trials: int, workers: int | None, memory: int) -> tuple[int, Placement]:
        """Return how many trials run at once, and the GPUs and threads of one.

        With GPUs, a trial takes one. Without, trials divide the CPUs, and a node runs no more of them than
        fit in its memory, at `memory` bytes a trial.
        """
        self.require_cpus()
        total_gpus = int(sum(node.gpus for node in self.nodes))
        if total_gpus:
            room = total_gpus
            placement = Placement(gpus=1, threads=1)
        else:
            room_by_node = [max(1, int(min(node.cpus, node.memory // memory))) for node in self.working_nodes]
            room = max(1, sum(room_by_node))
            node_cpus = [node.cpus for node in self.working_nodes] or [1]
            running = min(trials, workers or room)
            threads = min(sum(node_cpus) // running, min(node_cpus))
            placement = Placement(gpus=0, threads=max(1, int(threads)))
        if workers:
            return workers, placement
        if self.can_grow:  # the trials that do not fit make the autoscaler add nodes
            return trials, placement
        return room, placement
