"""The two crews of a run: model replicas and sandboxes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..report.progress import Progress
from ..schemas.errors import InputError
from ..schemas.generation import Checkpoint, Setup
from ..schemas.grading import Limits, Program, Verdict
from ..schemas.questions import Excerpt, Passage, Task
from ..schemas.settings.shared import ModelSettings
from .actors import Crew
from .grading import local_sandbox
from .replica import Replica
from .resources import Resources

_CHARACTERS_A_ROW = 512


def _starting(factory: Callable[[], Any], step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda actor: actor.start.remote(factory, step)


class Sandboxes(Crew[Program, Verdict]):
    """One actor on each node that has CPUs, with a jail for each of them."""

    def __init__(self, limits: Limits, workers: int | None, progress: Progress) -> None:
        resources = Resources.now()
        if not resources.room_for(gpus=0):
            raise InputError("The cluster has no CPUs to run tests on, and cannot grow. Add a worker node.")
        super().__init__("sandbox")
        for node in resources.working_nodes:
            near = NodeAffinitySchedulingStrategy(node.id, soft=True, _spill_on_unavailable=True)
            actor = self.hire(scheduling_strategy=near)
            factory = partial(local_sandbox, limits, workers or math.ceil(node.cpus))
            self.enlist(actor, _starting(factory, lambda sandbox: (sandbox.capacity, sandbox.layers)))
        self._progress = progress

    @property
    def layers(self) -> tuple[str, ...]:
        self._progress.status("Waiting for a free CPU to start a sandbox")
        return tuple(self.first_facts())


class Replicas(Crew[Task, Any]):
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

    def load(self, setup: Setup, examples: Sequence[Task], tasks: int | None) -> dict[str, Any]:
        """The examples show how long tasks get. Return facts about the first replica that is ready."""
        self._await_leader()
        count = min(self._count, tasks or self._count)
        start = _starting(self._factory, lambda replica: replica.load(setup, examples))
        for actor in [self._leader, *(self._hire_replica() for _ in range(count - 1))]:
            self.enlist(actor, start, share=tasks and math.ceil(tasks / count))
        return dict(self.first_facts())

    def weight(self, task: Task) -> int:
        if isinstance(task, (Excerpt, Passage)):
            return 1 + len(task.text) // getattr(task, "parts", 1) // _CHARACTERS_A_ROW
        return 1

    def _hire_replica(self) -> Any:
        return self.hire(num_gpus=self._placement.gpus, scheduling_strategy="SPREAD")

    def _await_leader(self) -> None:
        gpus = self._placement.gpus
        self._progress.status(
            f"Waiting for {f'{gpus} free GPU(s)' if gpus else 'a free CPU'} to start a replica"
        )
        self.wait(self._leader.__ray_ready__.remote())
        self._progress.status(f"Loading {self._checkpoint.source}")
