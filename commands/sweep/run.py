"""`run`: every job of a plan that its run folder lacks."""

import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, NamedTuple

from ... import __version__
from ...cluster.connection import Cluster
from ...report.progress import Progress
from ...schemas.errors import InputError, RunError, StagewiseError
from ...schemas.generation import Checkpoint, EngineRequirements
from ...schemas.plans import Job, Plan
from ...schemas.results import Result
from ...schemas.settings.sweeps import SweepSettings
from ...storage import checkpoints
from ...storage.inputs import Source, check_encodings, sources_of
from ...storage.run_folder import RunFolder
from ..status import HEARTBEAT_SECONDS, summarize
from .jobs import InputFingerprints, JobRun
from .planning import read_plan
from .scheduling import Scheduler

_LOOKUP_THREADS = 16  # a look-up mostly waits for the hub or an object store


def run(settings: SweepSettings) -> Result:
    plan = read_plan(settings)
    sources = (source for job in plan.jobs for source in sources_of(vars(job.settings)))
    check_encodings(settings.encoding, chain([Source(str(settings.plan))], sources))
    if settings.detach and not settings.dry_run:
        from .detach import submit

        return submit(plan, settings)

    folder = RunFolder(plan.shared["out"], writes=False)
    with Progress(settings.quiet) as progress, Cluster(plan.shared.get("address"), progress) as cluster:
        progress.status("Looking up the models and the inputs")
        jobs = _look_up(plan.jobs, folder)
        waiting = [job for job in jobs if job.state == "waiting"]
        if settings.dry_run:
            for job in waiting:
                job.dry_run(cluster, folder, estimate_cost=True)
            return summarize(_Status(plan, settings.plan, jobs, cluster).snapshot("planned"), folder.location)

        # A wrong file is wrong for every model, so it is refused before any of them loads.
        one_per_evaluation = {job.spec.evaluation: job for job in waiting}
        for job in one_per_evaluation.values():
            job.dry_run(cluster, folder, estimate_cost=False)
        status = _Status(plan, settings.plan, jobs, cluster)
        folder = RunFolder(folder.location)
        if waiting:
            progress.follow("jobs", len(jobs), lambda: sum(job.state in ("done", "failed") for job in jobs))
            _, max_replicas = plan.shared["replicas"] or (1, None)
            _run_jobs(waiting, max_replicas, cluster, status, folder)
    return summarize(status.save(folder, "finished"), folder.location)


class _ModelSource(NamedTuple):
    location: str
    base: str | None
    trust_remote_code: bool

    @classmethod
    def of(cls, job: Job) -> _ModelSource | None:
        """A study has none."""
        if job.model is None:
            return None
        return cls(job.model.location, job.model.base, job.settings.trust_remote_code)

    def find(self) -> Checkpoint | StagewiseError:
        try:
            return checkpoints.find(self.location, self.base, trust_remote_code=self.trust_remote_code)
        except StagewiseError as error:
            return error


def _look_up(planned: list[Job], folder: RunFolder) -> list[JobRun]:
    """Find each job's model and saved result. A missing input raises, but a missing model fails its jobs."""
    inputs = InputFingerprints()
    for job in planned:
        try:
            inputs.of(job)
        except InputError as error:
            raise InputError(f"{job.evaluation}: {error}") from None

    jobs = [JobRun(job) for job in planned]
    sources = [_ModelSource.of(job) for job in planned]
    distinct = list(dict.fromkeys(filter(None, sources)))
    with ThreadPoolExecutor(_LOOKUP_THREADS) as pool:
        models = dict(zip(distinct, pool.map(_ModelSource.find, distinct), strict=True))
        for job_run, source in zip(jobs, sources, strict=True):
            model = models[source] if source else None
            if isinstance(model, StagewiseError):
                job_run.fail(model)
            else:
                job_run.checkpoint = model
        runnable = [job for job in jobs if job.state != "failed"]
        list(pool.map(lambda job: job.load_saved_result(inputs, folder), runnable))
    return jobs


def _run_jobs(
    jobs: list[JobRun], max_replicas: int | None, cluster: Cluster, status: _Status, folder: RunFolder
) -> None:
    studies = [job for job in jobs if not job.checkpoint]
    scheduler = Scheduler(jobs, cluster, max_replicas)
    status.save(folder, "running")
    try:
        with _heartbeat(status, folder):
            for study in studies:  # one at a time, since each can fill the cluster
                study.run(cluster, EngineRequirements(0))
            scheduler.run()
    except BaseException:
        last_status = status.snapshot("stopped")  # before the stop makes the running jobs fail
        cluster.stop()
        scheduler.wait()
        folder.write_json(status.name, last_status)
        raise


@contextmanager
def _heartbeat(status: _Status, folder: RunFolder) -> Iterator[None]:
    """Keep saving the status, from a thread."""
    stop = threading.Event()

    def keep_saving() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(RunError):  # the jobs meet the same fault, and report it
                status.save(folder, "running")

    thread = threading.Thread(target=keep_saving, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Status:
    """What `status` reads. Each driver has its own file, so two can share a run folder."""

    def __init__(self, plan: Plan, plan_path: object, jobs: list[JobRun], cluster: Cluster) -> None:
        self.name = f"sweeps/{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        self._jobs = jobs
        self._cluster = cluster
        self._header = {
            "plan": plan_path,
            "stagewise": __version__,
            "started": time.time(),
            "chosen": plan.chosen,
        }

    def snapshot(self, state: str) -> dict[str, Any]:
        return self._header | {
            "state": state,
            "updated": time.time(),
            "workers": self._cluster.state(),
            "waits": self._cluster.waits(),
            "jobs": [job.status() for job in self._jobs],
        }

    def save(self, folder: RunFolder, state: str) -> dict[str, Any]:
        snapshot = self.snapshot(state)
        folder.write_json(self.name, snapshot)
        return snapshot
