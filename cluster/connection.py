"""A command's or a sweep's connection to Ray, and the actor pools that its jobs share."""

import gc
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..report.progress import Progress
from ..schemas.errors import RunError
from ..schemas.generation import Checkpoint, EngineRequirements
from ..schemas.grading import Sandbox
from ..schemas.keys import digest
from ..schemas.options import ModelOptions, SandboxOptions

if TYPE_CHECKING:
    from .replica_pool import ReplicaPool
    from .resources import Resources

_NO_REQUIREMENTS = EngineRequirements(0)
_SANDBOX_KEY_PREFIX = "sandboxes "
# The many requests in flight form no reference cycles, so frequent garbage collection only wastes time.
_GC_THRESHOLD = 200_000


def replicas_key(checkpoint: Checkpoint, options: ModelOptions) -> str:
    """Return the key of a replica pool. Jobs with the same key share one."""
    setup = options.setup
    weights = (checkpoint.base or checkpoint).identity
    return digest(weights, setup.engine, setup.dtype, setup.engine_args, options.gpus_per_replica)


class Cluster(ExitStack):
    """Starts or joins Ray only when something first needs it."""

    def __init__(self, address: str | None, progress: Progress) -> None:
        super().__init__()
        self._address = address
        self._progress = progress
        self._pools: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._is_stopped = False
        self.is_connected = False
        self.fault: Exception | None = None  # one job's error that must end all jobs
        self.concurrent_models: Callable[[], int] = lambda: 1  # returns how many models run side by side
        progress.watch(self.waits)

    def resources(self, gpus: bool = False) -> Resources:
        """Connect, and return what the cluster has. With `gpus`, an autoscaler is first asked for one."""
        with self._lock:
            self.raise_if_stopped()
            if not self.is_connected:
                self._connect()
            from .resources import Resources

            self._progress.status("Waiting for the autoscaler to start a worker node")
            resources = Resources.now(gpus, self.raise_if_stopped)
            self._progress.status("")
            return resources

    def replicas(
        self,
        checkpoint: Checkpoint,
        options: ModelOptions,
        requirements: EngineRequirements = _NO_REQUIREMENTS,
    ) -> ReplicaPool:
        def create_pool() -> ReplicaPool:
            resources = self.resources(gpus=options.gpus_per_replica is None)
            from .replica_pool import ReplicaPool

            return ReplicaPool(
                resources, checkpoint.base or checkpoint, options, requirements, self.concurrent_models
            )

        pool: ReplicaPool = self._get_or_create(replicas_key(checkpoint, options), create_pool)
        return pool

    def sandboxes(self, options: SandboxOptions) -> Sandbox:
        def create_pool() -> Sandbox:
            resources = self.resources()
            from .sandbox_pool import SandboxPool

            return SandboxPool(resources, options.limits, options.workers, options.nodes)

        key = _SANDBOX_KEY_PREFIX + digest(options.limits.key, options.workers)
        pool: Sandbox = self._get_or_create(key, create_pool)
        return pool

    def nodes(self, key: str) -> set[str]:
        """Return the ids of the nodes on which this pool has actors."""
        pool = self._pools.get(key)
        return set(pool.nodes()) if pool else set()

    def state(self) -> dict[str, int]:
        """Count the replicas and sandboxes that are ready, and the actors that are still starting."""
        counts = {"replicas": 0, "sandboxes": 0, "starting": 0}
        for key, pool in list(self._pools.items()):
            pool_state = pool.state()
            kind = "sandboxes" if key.startswith(_SANDBOX_KEY_PREFIX) else "replicas"
            counts[kind] += pool_state["ready"]
            counts["starting"] += pool_state["starting"]
        return counts

    def waits(self) -> str:
        """Return a status line with the resources that pools wait for, if any do."""
        demands = {pool.state()["waits_for"] for pool in list(self._pools.values())}
        demands.discard("")
        return f"Waiting for {' and '.join(sorted(demands))}" if demands else ""

    def release(self, key: str) -> None:
        """Close this pool, if it exists."""
        pool = self._pools.pop(key, None)
        if pool:
            pool.close()

    def stop(self) -> None:
        """Close every pool. Jobs that wait for one get an error."""
        self._is_stopped = True
        with self._lock:
            for key in list(self._pools):
                self.release(key)

    def raise_if_stopped(self) -> None:
        """Raise if the run was stopped, or another job's error has ended it."""
        if self._is_stopped or self.fault:
            raise RunError(str(self.fault or "The run was stopped"))

    def _connect(self) -> None:
        self._progress.status("Starting Ray" if self._address is None else "Joining the Ray cluster")
        from .startup import connected

        self.enter_context(connected(self._address))
        self.callback(self.stop)
        self.is_connected = True
        self.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_GC_THRESHOLD)

    def _get_or_create(self, key: str, create_pool: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self._pools:
                self._pools[key] = create_pool()
            return self._pools[key]
