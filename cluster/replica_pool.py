"""A model's replicas, as Ray actors."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..models.local.replica import Replica
from ..schemas.generation import Checkpoint, Needs, Placement, Setup
from ..schemas.options import ModelOptions
from ..schemas.requests import EmbeddingRequest, PerplexityRequest, Request
from .actor_pool import ActorPool
from .resources import Resources
from .staffing import ALL_THAT_FIT, Staffing

_CHARACTERS_A_ROW = 512


class ReplicaPool(ActorPool[tuple[Checkpoint, Request]]):
    """Copies of one base model, which serve its adapters too."""

    def __init__(
        self,
        resources: Resources,
        base: Checkpoint,
        options: ModelOptions,
        ready_for: Needs,
        sharers: Callable[[], int],
    ) -> None:
        self._resources, self._base, self._options, self._needs = resources, base, options, ready_for
        self._loading, self._loaded = threading.Lock(), False
        placement = self._place(options.gpus_per_replica)
        staffing = Staffing(resources, options.replicas or ALL_THAT_FIT, placement.gpus, sharers)
        super().__init__("replica", partial(Replica, base, placement), staffing)
        self.expect(1)

    def settle(self, checkpoint: Checkpoint, asked: Setup) -> Setup:
        """Replace each `auto` with what the first replica finds, since the driver may have no GPU."""
        setup: Setup = self.ask(lambda replica: replica.settle(checkpoint, asked))
        return setup

    def load(
        self, checkpoint: Checkpoint, setup: Setup, examples: Sequence[Request], tasks: int | None
    ) -> Any:
        """Load the weights, unless they are loaded for such tasks. Return facts about a replica."""
        wanted, gpus = self.ask(lambda replica: replica.measure(checkpoint, setup, examples))
        with self._loading:
            known = replace(self._needs, longest=min(self._needs.longest, setup.window))
            needs = replace(wanted, longest=max(known.longest, wanted.longest)).covering(known)
            if is_larger := gpus > 1 and self._options.gpus_per_replica is None and not self._loaded:
                self._factory, self.staffing.gpus = partial(Replica, self._base, self._place(gpus)), gpus
            if needs != known or not self._loaded:
                self.open(lambda replica: replica.load(setup, needs), anew=self._loaded or is_larger)
                self._needs, self._loaded = needs, True
            self.expect(tasks)
            return self.first_facts()

    def weight(self, given: tuple[Checkpoint, Request]) -> int:
        if isinstance(task := given[1], (PerplexityRequest, EmbeddingRequest)):
            return 1 + len(task.text) // getattr(task, "parts", 1) // _CHARACTERS_A_ROW
        return 1

    def _place(self, gpus: float | None) -> Placement:
        least = (self._options.replicas or ALL_THAT_FIT)[0]
        _, placement = self._resources.plan(least if least > 1 else None, gpus)
        return replace(placement, allows_gpu=gpus != 0)
