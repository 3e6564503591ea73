"""Runs as many models side by side as the cluster holds. Each loads once for all its jobs and adapters."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce

from ...cluster.connection import Cluster, replicas_key
from ...runner.replica_model import USUAL_WINDOW
from ...schemas.errors import StagewiseError
from ...schemas.generation import Checkpoint, Needs
from ...storage import checkpoints
from .jobs import JobRun


def _grouped[Key](works: Iterable[JobRun], key: Callable[[JobRun], Key]) -> dict[Key, list[JobRun]]:
    groups: dict[Key, list[JobRun]] = {}
    for work in works:
        groups.setdefault(key(work), []).append(work)
    return groups


def _started(function: Callable[..., None], *given: object) -> threading.Thread:
    (thread := threading.Thread(target=function, args=given, daemon=True)).start()
    return thread


class Scheduler:
    def __init__(self, works: Sequence[JobRun], cluster: Cluster, most: int | None) -> None:
        self._cluster, self._most, self._slots = cluster, most, 1
        groups = _grouped(
            works,
            lambda work: (
                work.checkpoint and replicas_key(work.checkpoint, work.job.settings.model_options(None))
            ),
        )
        self._waiting = deque((key, own) for key, own in groups.items() if key)
        self._running: dict[str, threading.Thread] = {}
        self._fetched: set[str] = set()
        self._changed = threading.Event()
        cluster.sharers = lambda: max(1, min(self._slots, len(self._running) + len(self._waiting)))

    def run(self) -> None:
        while self._advance():
            if self._changed.wait(1):
                self._changed.clear()
                time.sleep(0.02)  # for the thread that said so to end

    def _advance(self) -> bool:
        """Start what there is room for. Return whether anything is left."""
        self._cluster.check()
        self._running = {key: thread for key, thread in self._running.items() if thread.is_alive()}
        if self._waiting:
            self._slots = self._room(self._waiting[0][1][0])
        while self._waiting and len(self._running) < self._slots:
            key, works = self._waiting[0]
            self._running[key] = _started(self._serve, key, works)
            self._waiting.popleft()
        self._fetch_ahead()
        return bool(self._running or self._waiting)

    def wait(self) -> None:
        """After the fleet has stopped, let the jobs save what they have."""
        for thread in self._running.values():
            thread.join(60)

    def _room(self, next_up: JobRun) -> int:
        """Models that wait are a backlog too, so an elastic cluster is asked for twice what it has."""
        gpus = next_up.job.settings.gpus_per_replica
        resources = self._cluster.resources(gpus is None)
        room = resources.usual_count(resources.gpus_each(gpus))
        return max(1, min(room * (2 if resources.can_grow else 1), self._most or 1 << 20))

    def _serve(self, key: str, works: list[JobRun]) -> None:
        """Adapters take turns. The commands of each run together, so one's end leaves no replica idle."""
        needs = reduce(Needs.covering, filter(None, (work.checkpoint for work in works)), Needs(USUAL_WINDOW))
        try:
            for own in _grouped(works, lambda work: work.checkpoint and work.checkpoint.identity).values():
                # Jobs of one command may share work, which the later one then finds done.
                lanes = _grouped(own, lambda work: work.job.command).values()
                for thread in [_started(self._run, lane, needs) for lane in lanes]:
                    thread.join()
        finally:
            self._cluster.release(key)
            self._changed.set()

    def _run(self, works: list[JobRun], needs: Needs) -> None:
        with suppress(StagewiseError):
            for work in works:
                self._cluster.check()
                work.run(self._cluster, needs)

    def _fetch_ahead(self) -> None:
        """A model that waits is fetched to the nodes of the running one whose place it will likely take."""
        for running, (key, works) in zip(self._running, self._waiting, strict=False):
            if key not in self._fetched and works[0].checkpoint and (nodes := self._cluster.nodes(running)):
                import ray

                from ...cluster.shipping import shipping

                self._fetched.add(key)
                for node in nodes:
                    task = ray.remote(_fetch).options(
                        num_cpus=0, label_selector={"ray.io/node-id": node}, **shipping()
                    )
                    task.remote(works[0].checkpoint)


def _fetch(checkpoint: Checkpoint) -> None:
    with suppress(StagewiseError):  # the replica meets the same error, and reports it
        checkpoints.fetch(checkpoint.base or checkpoint, weights=True)
