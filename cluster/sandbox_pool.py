"""A run's sandboxes, as Ray actors."""

import math
from functools import partial
from typing import Any

import ray

from ..sandbox.pool import local_sandbox
from ..schemas.grading import Limits, Program
from .activity import children_progress
from .actor_pool import ActorPool
from .resources import Resources, alive_nodes
from .staffing import ALL_THAT_FIT, Staffing
from .stalls import Signs


def _node_sandbox(limits: Limits, workers: int | None) -> Any:
    here = ray.get_runtime_context().get_node_id()
    return local_sandbox(limits, workers or math.ceil(next(n.cpus for n in alive_nodes() if n.id == here)))


class SandboxPool(ActorPool[Program]):
    """One actor on a node, with a jail for each of its CPUs."""

    def __init__(self, resources: Resources, limits: Limits, workers: int | None, pool: Any) -> None:
        resources.require_cpus()
        staffing = Staffing(resources, pool or ALL_THAT_FIT, gpus=0)
        # A sample may sleep for as long as it may compute.
        signs = Signs(children_progress, rest_seconds=2 * limits.cpu_seconds)
        super().__init__("sandbox", partial(_node_sandbox, limits, workers), staffing, signs)
        self.open(lambda sandbox: (sandbox.capacity, sandbox.layers))
        self.expect(None)

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(self.first_facts())
