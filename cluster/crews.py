"""The two crews of a run: model replicas and sandboxes."""

import math
from functools import partial
from typing import Any

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..report.progress import Progress
from ..schemas.errors import InputError
from ..schemas.generation import Checkpoint, Draw, Prompt, Sample, Sampling, Setup
from ..schemas.grading import Limits, Program, Verdict
from ..schemas.settings import ModelSettings
from .actors import Crew
from .grading import local_sandbox
from .replica import Replica
from .resources import Resources


class Sandboxes(Crew[Program, Verdict]):
    """One actor on each node that has CPUs, with a jail for each of them."""

    def __init__(self, limits: Limits, workers: int | None, progress: Progress) -> None:
        resources = Resources.now()
        if not resources.room_for(gpus=0):
            raise InputError("The cluster has no CPUs to run tests on, and cannot grow. Add a worker node.")
        super().__init__("sandbox")
        places: list[tuple[Any, int | None]] = [
            (
                NodeAffinitySchedulingStrategy(node.id, soft=True, _spill_on_unavailable=True),
                math.ceil(node.cpus),
            )
            for node in resources.working_nodes
        ]
        # With no worker node yet, the autoscaler starts one, and the sandbox counts its CPUs there.
        for near, cpus in places or [(None, None)]:
            actor = self.hire(scheduling_strategy=near)
            factory = partial(local_sandbox, limits, workers or cpus)
            self.enlist(
                actor, actor.start.remote(factory, lambda sandbox: (sandbox.capacity, sandbox.layers))
            )
        self._progress = progress

    @property
    def layers(self) -> tuple[str, ...]:
        self._progress.status("Waiting for a free CPU to start a sandbox")
        return tuple(self.first_facts())


class Replicas(Crew[Draw, Sample]):
    def __init__(self, checkpoint: Checkpoint, settings: ModelSettings, progress: Progress) -> None:
        self._count, self._placement = Resources.now().plan(settings.replicas, settings.gpus_per_replica)
        super().__init__("replica")
        self._checkpoint, self._progress = checkpoint, progress
        self._factory = partial(Replica, checkpoint, self._placement)
        self._leader = self._hire_replica()

    def settle(self, asked: Setup) -> Setup:
        """Replace each `auto` with what the first replica finds, since the driver may have no GPU."""
        self._await_leader()
        setup: Setup = self.wait(
            self._leader.start.remote(self._factory, lambda replica: replica.settle(asked))
        )
        return setup

    def load(self, setup: Setup, prompts: list[Prompt], sampling: Sampling, draws: int) -> dict[str, Any]:
        """Return facts about the first replica that is ready."""
        self._await_leader()
        count = min(self._count, draws)
        for actor in [self._leader, *(self._hire_replica() for _ in range(count - 1))]:
            ready = actor.start.remote(self._factory, lambda replica: replica.load(setup, prompts, sampling))
            self.enlist(actor, ready, share=math.ceil(draws / count))
        return dict(self.first_facts())

    def _hire_replica(self) -> Any:
        return self.hire(num_gpus=self._placement.gpus, scheduling_strategy="SPREAD")

    def _await_leader(self) -> None:
        gpus = self._placement.gpus
        self._progress.status(
            f"Waiting for {f'{gpus} free GPU(s)' if gpus else 'a free CPU'} to start a replica"
        )
        self.wait(self._leader.__ray_ready__.remote())
        self._progress.status(f"Loading {self._checkpoint.source}")
