"""A run's sandboxes, as Ray actors."""

import math
from functools import partial
from typing import Any

import ray

from ..sandbox.pool import local_sandbox
from ..schemas.grading import Limits, Program
from .actor_pool import ActorPool
from .actor_scheduler import ActorScheduler
from .pool_scaler import ALL_THAT_FIT, PoolSize
from .progress_probes import ProgressProbe, child_cpu_times
from .resources import Resources, alive_nodes


def _node_sandbox(limits: Limits, workers: int | None) -> Any:
    if not workers:
        node_id = ray.get_runtime_context().get_node_id()
        node = next(node for node in alive_nodes() if node.id == node_id)
        workers = math.ceil(node.cpus)
    return local_sandbox(limits, workers)


class SandboxPool(ActorPool[Program]):
    """One actor per node, with one jail per CPU unless `workers` says otherwise."""

    def __init__(
        self, resources: Resources, limits: Limits, workers: int | None, size: PoolSize | None
    ) -> None:
        resources.require_cpus()
        super().__init__(
            "sandbox",
            partial(_node_sandbox, limits, workers),
            ActorScheduler(resources, gpus=0),
            size or ALL_THAT_FIT,
            # A program may sleep for as long as it may compute, and uses no CPU meanwhile.
            ProgressProbe(child_cpu_times, grace_seconds=2 * limits.cpu_seconds),
        )
        self.start(lambda sandbox: (sandbox.capacity, sandbox.layers))
        self.scale_for(None)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(self.wait_until_ready())
