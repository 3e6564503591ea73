"""The Ray of a command or a sweep, and the crews that its jobs share. Ray starts only when it is needed."""

import gc
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from ..report.progress import Progress
from ..schemas.errors import RunError
from ..schemas.generation import Checkpoint, Needs
from ..schemas.grading import Sandbox
from ..schemas.keys import digest
from ..schemas.options import ModelOptions, SandboxOptions

if TYPE_CHECKING:
    from .replica_pool import ReplicaPool
    from .resources import Resources

_NO_NEEDS = Needs(0)


def replicas_key(checkpoint: Checkpoint, options: ModelOptions) -> str:
    """Jobs with one key share their replicas."""
    setup = options.setup
    weights = (checkpoint.base or checkpoint).identity
    return digest(weights, setup.engine, setup.dtype, setup.engine_args, options.gpus_per_replica)


class Cluster(ExitStack):
    def __init__(self, address: str | None, progress: Progress) -> None:
        super().__init__()
        self._address, self._progress = address, progress
        self._crews: dict[str, Any] = {}
        self._hiring = threading.RLock()
        self._is_stopped = self.is_connected = False
        self.fault: Exception | None = None  # of one job, that ends them all
        self.sharers: Callable[[], int] = lambda: 1  # models that run side by side
        progress.watch(self.waits)

    def resources(self, gpus: bool = False) -> Resources:
        with self._hiring:
            self.check()
            if not self.is_connected:
                self._progress.status("Starting Ray" if self._address is None else "Joining the Ray cluster")
                from .startup import connected

                self.enter_context(connected(self._address))
                self.callback(self.stop)
                self.is_connected = True
                # Tasks in flight are many and make no cycles, so looking for garbage among them is a waste.
                self.callback(gc.set_threshold, *gc.get_threshold())
                gc.set_threshold(200_000)
            from .resources import Resources

            self._progress.status("Waiting for the autoscaler to start a worker node")
            found = Resources.now(gpus, self.check)
            self._progress.status("")
            return found

    def replicas(
        self, checkpoint: Checkpoint, options: ModelOptions, needs: Needs = _NO_NEEDS
    ) -> ReplicaPool:
        def hire() -> ReplicaPool:
            resources = self.resources(gpus=options.gpus_per_replica is None)
            from .replica_pool import ReplicaPool

            return ReplicaPool(resources, checkpoint.base or checkpoint, options, needs, self.sharers)

        crew: ReplicaPool = self._crew(replicas_key(checkpoint, options), hire)
        return crew

    def sandboxes(self, options: SandboxOptions) -> Sandbox:
        def hire() -> Sandbox:
            resources = self.resources()
            from .sandbox_pool import SandboxPool

            return SandboxPool(resources, options.limits, options.workers, options.nodes)

        crew: Sandbox = self._crew("sandboxes " + digest(options.limits.key, options.workers), hire)
        return crew

    def nodes(self, key: str) -> set[str]:
        crew = self._crews.get(key)
        return set(crew.nodes()) if crew else set()

    def state(self) -> dict[str, int]:
        """Count the actors that are ready, and those on their way."""
        states = [(key, crew.state()) for key, crew in list(self._crews.items())]
        sandboxes = sum(own["ready"] for key, own in states if key.startswith("sandboxes"))
        replicas = sum(own["ready"] for _, own in states) - sandboxes
        return {
            "replicas": replicas,
            "sandboxes": sandboxes,
            "starting": sum(o["starting"] for _, o in states),
        }

    def release(self, key: str) -> None:
        if crew := self._crews.pop(key, None):
            crew.close()

    def stop(self) -> None:
        """End every crew, and with that each job that waits for one."""
        self._is_stopped = True
        with self._hiring:
            for key in list(self._crews):
                self.release(key)

    def check(self) -> None:
        if self._is_stopped or self.fault:
            raise RunError(str(self.fault or "The run was stopped"))

    def _crew(self, key: str, hire: Callable[[], Any]) -> Any:
        with self._hiring:
            if key not in self._crews:
                self._crews[key] = hire()
            return self._crews[key]

    def waits(self) -> str:
        wanted = sorted({crew.state()["waits_for"] for crew in list(self._crews.values())} - {""})
        return f"Waiting for {' and '.join(wanted)}" if wanted else ""
