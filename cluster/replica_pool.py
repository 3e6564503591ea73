"""A model's replicas, as Ray actors."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..models.local.replica import Replica
from ..schemas.generation import Checkpoint, EngineRequirements, Placement, Setup
from ..schemas.options import ModelOptions
from ..schemas.requests import EmbeddingRequest, PerplexityRequest, Request
from .actor_pool import ActorPool
from .actor_scheduler import ActorScheduler
from .pool_scaler import ALL_THAT_FIT
from .resources import Resources

_CHARACTERS_PER_WEIGHT = 512  # this much of a document takes as much of a replica's capacity as one sample


class ReplicaPool(ActorPool[tuple[Checkpoint, Request]]):
    """Copies of one base model, which also serve its adapters."""

    def __init__(
        self,
        resources: Resources,
        base: Checkpoint,
        options: ModelOptions,
        requirements: EngineRequirements,
        count_pools: Callable[[], int],
    ) -> None:
        """`requirements` are those of later jobs, if known. Loading for them at once saves a restart."""
        self._resources = resources
        self._base = base
        self._options = options
        self._requirements = requirements
        self._size = options.replicas or ALL_THAT_FIT
        self._load_lock = threading.Lock()
        self._is_loaded = False
        placement = self._placement(options.gpus_per_replica)
        scheduler = ActorScheduler(resources, placement.gpus, count_pools)
        super().__init__("replica", partial(Replica, base, placement), scheduler, self._size)
        self.scale_for(1)

    def resolve_setup(self, checkpoint: Checkpoint, requested: Setup) -> Setup:
        """Resolve every `auto` on the first replica, since the driver may have no GPU."""
        setup: Setup = self.call_any(lambda replica: replica.resolve_setup(checkpoint, requested))
        return setup

    def load(
        self, checkpoint: Checkpoint, setup: Setup, examples: Sequence[Request], request_count: int | None
    ) -> Any:
        """Load the weights, unless the replicas can already serve such requests.

        Return the device and the library versions of the first replica.
        """
        job_needs, gpus = self.call_any(lambda replica: replica.measure(checkpoint, setup, examples))
        with self._load_lock:
            current_needs = replace(self._requirements, longest=min(self._requirements.longest, setup.window))
            longest = max(current_needs.longest, job_needs.longest)
            requirements = replace(job_needs, longest=longest).covering(current_needs)

            needs_more_gpus = gpus > 1 and self._options.gpus_per_replica is None and not self._is_loaded
            if needs_more_gpus:
                self._make_worker = partial(Replica, self._base, self._placement(gpus))
                self._scheduler.gpus = gpus
            if requirements != current_needs or not self._is_loaded:
                restart_actors = self._is_loaded or needs_more_gpus
                self.start(lambda replica: replica.load(setup, requirements), restart_actors)
                self._requirements = requirements
                self._is_loaded = True
            self.scale_for(request_count)
            return self.wait_until_ready()

    def weight(self, checkpoint_and_request: tuple[Checkpoint, Request]) -> int:
        _, request = checkpoint_and_request
        if isinstance(request, PerplexityRequest):
            return 1 + len(request.text) // request.parts // _CHARACTERS_PER_WEIGHT
        if isinstance(request, EmbeddingRequest):
            return 1 + len(request.text) // _CHARACTERS_PER_WEIGHT
        return 1

    def _placement(self, gpus: float | None) -> Placement:
        min_replicas, _ = self._size
        _, placement = self._resources.plan(min_replicas if min_replicas > 1 else None, gpus)
        return replace(placement, allows_gpu=gpus != 0)
