"""How many replicas and sandboxes a cluster gets, and where."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Resources:
    nodes: list[Node]
    free_gpus: float
    growth: list[tuple[Node, int]]  # the kinds of node that an autoscaler may start, and how many of each

    @classmethod
    def now(cls) -> "Resources":
        alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        nodes = [Node(n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0), n["NodeID"]) for n in alive]
        config = ray._private.state.state.get_cluster_config()
        growth = [
            (Node(group.resources.get("CPU", 0), group.resources.get("GPU", 0)), group.max_count % (1 << 31))
            for group in (config.node_group_configs if config else ())
        ]
        return cls(nodes, ray.available_resources().get("GPU", 0), growth)

    @property
    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes if node.cpus]

    def room_for(self, gpus: int) -> int:
        """How many replicas of this size the cluster can ever hold."""

        def fitting(node: Node) -> int:
            by_cpu = int(node.cpus / ACTOR_CPUS) - 1  # one place is a sandbox's
            return max(0, min(by_cpu, int(node.gpus // gpus)) if gpus else by_cpu)

        return max(sum(map(fitting, self.nodes)), sum(fitting(node) * count for node, count in self.growth))

    def plan(self, replicas: int | None, gpus: int | None) -> tuple[int, Placement]:
        if gpus is None:
            gpus = 1 if self.room_for(1) else 0
        if replicas is None:
            usual = min(int(self.free_gpus // gpus), self.room_for(gpus)) if gpus else len(self.working_nodes)
            replicas = max(1, usual)
        if replicas > self.room_for(gpus):
            have = sum(node.gpus for node in self.nodes), sum(node.cpus for node in self.nodes)
            raise InputError(
                f"{replicas} replica(s) with {gpus} GPU(s) each do not fit: the cluster has "
                f"{have[0]:g} GPU(s) and "
                f"{have[1]:g} CPU(s) on {len(self.nodes)} node(s), and cannot grow to hold more than "
                f"{self.room_for(gpus)}. Lower --replicas or --gpus-per-replica."
            )
        nodes = self.working_nodes or [node for node, _ in self.growth]
        threads = min(sum(node.cpus for node in nodes) // replicas, max(node.cpus for node in nodes))
        return replicas, Placement(gpus, max(1, int(threads)))
