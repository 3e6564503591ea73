"""Runs as many models side by side as the cluster holds. Each loads once for all its jobs and adapters."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from ...cluster.connection import Cluster, replicas_key
from ...runner.replica_model import USUAL_WINDOW
from ...schemas.errors import StagewiseError
from ...schemas.generation import EngineRequirements
from .jobs import JobRun

_POLL_SECONDS = 1  # how soon a change in the cluster's size is noticed
_THREAD_EXIT_SECONDS = 0.02  # a thread signals just before it ends
_SAVE_SECONDS = 60  # how long a stopped job gets to save what it has


class Scheduler:
    """Jobs that can share replicas form a group, which runs in a thread. Studies are ignored."""

    def __init__(self, jobs: Sequence[JobRun], cluster: Cluster, max_replicas: int | None) -> None:
        self._cluster = cluster
        self._max_replicas = max_replicas
        self._max_running = 1
        groups = _group_by(jobs, _replicas_key)
        self._waiting = deque((key, group) for key, group in groups.items() if key)
        self._running: dict[str, threading.Thread] = {}
        self._prefetched: set[str] = set()
        self._group_finished = threading.Event()
        cluster.concurrent_models = self._concurrent_groups

    def run(self) -> None:
        while self._step():
            if self._group_finished.wait(_POLL_SECONDS):
                self._group_finished.clear()
                time.sleep(_THREAD_EXIT_SECONDS)

    def wait(self) -> None:
        """After the cluster has stopped, let the jobs save what they have."""
        for thread in self._running.values():
            thread.join(_SAVE_SECONDS)

    def _step(self) -> bool:
        """Start the groups that there is room for. Return whether any is unfinished."""
        self._cluster.raise_if_stopped()
        self._running = {key: thread for key, thread in self._running.items() if thread.is_alive()}
        if self._waiting:
            _, next_jobs = self._waiting[0]
            self._max_running = self._capacity(next_jobs[0].spec.settings.gpus_per_replica)
        while self._waiting and len(self._running) < self._max_running:
            # It leaves the queue last, so that `_concurrent_groups` never counts too few.
            key, jobs = self._waiting[0]
            self._running[key] = _start_thread(self._run_group, key, jobs)
            self._waiting.popleft()
        self._prefetch()
        return bool(self._running or self._waiting)

    def _concurrent_groups(self) -> int:
        return max(1, min(self._max_running, len(self._running) + len(self._waiting)))

    def _capacity(self, gpus_per_replica: float | None) -> int:
        """Return how many models may run at once."""
        resources = self._cluster.resources(gpus_per_replica is None)
        capacity = resources.default_actor_count(resources.gpus_per_actor(gpus_per_replica))
        if resources.can_grow:
            capacity *= 2  # the models that do not fit yet make the autoscaler add nodes
        if self._max_replicas:
            capacity = min(capacity, self._max_replicas)
        return max(1, capacity)

    def _run_group(self, key: str, jobs: list[JobRun]) -> None:
        """Adapters take turns. One adapter's commands run together, so that no replica idles as one ends."""
        requirements = EngineRequirements(USUAL_WINDOW)
        for job in jobs:
            if job.checkpoint:
                requirements = requirements.covering(job.checkpoint)
        try:
            for model_jobs in _group_by(
                jobs, lambda job: job.checkpoint and job.checkpoint.identity
            ).values():
                # Jobs of one command run in order: they may share requests, which the later one finds saved.
                queues = _group_by(model_jobs, lambda job: job.spec.command).values()
                threads = [_start_thread(self._run_in_order, queue, requirements) for queue in queues]
                for thread in threads:
                    thread.join()
        finally:
            self._cluster.release(key)
            self._group_finished.set()

    def _run_in_order(self, jobs: list[JobRun], requirements: EngineRequirements) -> None:
        with suppress(StagewiseError):  # the cluster has stopped, which `run` reports
            for job in jobs:
                self._cluster.raise_if_stopped()
                job.run(self._cluster, requirements)

    def _prefetch(self) -> None:
        """Download each waiting model to the nodes of the running one that it will likely replace."""
        for running_key, (key, jobs) in zip(self._running, self._waiting, strict=False):
            checkpoint = jobs[0].checkpoint
            if key in self._prefetched or not checkpoint:
                continue
            if node_ids := self._cluster.nodes(running_key):
                from ...cluster.prefetch import prefetch

                self._prefetched.add(key)
                prefetch(checkpoint, node_ids)


def _replicas_key(job: JobRun) -> str | None:
    if not job.checkpoint:
        return None
    return replicas_key(job.checkpoint, job.spec.settings.model_options(None))


def _group_by[Key](jobs: Iterable[JobRun], key: Callable[[JobRun], Key]) -> dict[Key, list[JobRun]]:
    groups: dict[Key, list[JobRun]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return groups


def _start_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
