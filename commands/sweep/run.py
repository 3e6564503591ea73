"""`run`: every job of a plan that its run folder lacks."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any

from ... import __version__
from ...cluster.connection import Cluster
from ...report.progress import Progress
from ...schemas.errors import InputError, RunError
from ...schemas.generation import Needs
from ...schemas.plans import Job, Plan
from ...schemas.results import Result
from ...schemas.settings.sweeps import SweepSettings
from ...storage.inputs import Source, check_encodings, sources_of
from ...storage.run_folder import RunFolder
from ..status import BEAT_SECONDS, summary
from .jobs import Inputs, JobRun, find_model
from .planning import read_plan
from .scheduling import Scheduler


def run(settings: SweepSettings) -> Result:
    plan = read_plan(settings)
    sources = (source for job in plan.jobs for source in sources_of(vars(job.settings)))
    check_encodings(settings.encoding, chain([Source(str(settings.plan))], sources))
    if settings.detach and not settings.dry_run:
        from .detaching import submit

        return submit(plan, settings)
    folder = RunFolder(plan.shared["out"], writes=False)
    with Progress(settings.quiet) as progress, Cluster(plan.shared.get("address"), progress) as cluster:
        progress.status("Looking up the models and the inputs")
        works = _looked_up(plan, folder)
        waiting = [work for work in works if work.state == "waiting"]
        # A wrong file is wrong for every model, so it is refused before any of them loads.
        for work in waiting if settings.dry_run else {work.job.evaluation: work for work in waiting}.values():
            work.foresee(cluster, folder, counts=settings.dry_run)
        record = _Record(plan, settings, works, cluster)
        if settings.dry_run:
            return summary(record.now("planned"), folder.location)
        folder = RunFolder(folder.location)
        if waiting:
            progress.follow(
                "jobs", len(works), lambda: sum(work.state in ("done", "failed") for work in works)
            )
            _sweep(waiting, (plan.shared["replicas"] or (1, None))[1], cluster, record, folder)
    return summary(record.save(folder, "finished"), folder.location)


def _looked_up(plan: Plan, folder: RunFolder) -> list[JobRun]:
    works, inputs = [JobRun(job) for job in plan.jobs], Inputs()
    places = list(dict.fromkeys(filter(None, map(_model_place, plan.jobs))))
    for job in plan.jobs:
        try:
            inputs.of(job)
        except InputError as error:
            raise InputError(f"{job.evaluation}: {error}") from None
    with ThreadPoolExecutor(16) as pool:
        found = dict(zip(places, pool.map(lambda place: find_model(*place), places), strict=True))
        for work in works:
            if place := _model_place(work.job):
                checkpoint = found[place]
                if isinstance(checkpoint, Exception):
                    work.fail(checkpoint)
                else:
                    work.checkpoint = checkpoint
        list(pool.map(lambda work: work.state == "failed" or work.look_up(inputs, folder), works))
    return works


def _model_place(job: Job) -> tuple[str, str | None, bool] | None:
    """Return the arguments of `find_model`, or None for a study."""
    if job.model is None:
        return None
    return job.model.location, job.model.base, job.settings.trust_remote_code


def _sweep(
    works: list[JobRun], most: int | None, cluster: Cluster, record: _Record, folder: RunFolder
) -> None:
    """Studies go first, one at a time, since each can fill the cluster."""
    scheduler, ended = Scheduler(works, cluster, most), threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(RunError):  # the jobs meet the same fault, and report it
                record.save(folder, "running")

    record.save(folder, "running")
    (heart := threading.Thread(target=beat, daemon=True)).start()
    try:
        try:
            for work in works:
                if not work.checkpoint:
                    work.run(cluster, Needs(0))
            scheduler.run()
        finally:
            ended.set()
            heart.join()
    except BaseException:
        last = record.now("stopped")  # before the stop makes the running jobs fail
        cluster.stop()
        scheduler.wait()
        folder.write_json(record.name, last)
        raise


class _Record:
    """Each driver has a file of its own, so two on one folder never write to the same."""

    def __init__(self, plan: Plan, settings: SweepSettings, works: list[JobRun], cluster: Cluster) -> None:
        self.name = f"sweeps/{time.time_ns()}-{uuid.uuid4().hex[:8]}"
        self._works, self._cluster = works, cluster
        self._fixed = {
            "plan": settings.plan,
            "stagewise": __version__,
            "started": time.time(),
            "chosen": plan.chosen,
        }

    def now(self, state: str) -> dict[str, Any]:
        own = {
            "state": state,
            "updated": time.time(),
            "workers": self._cluster.state(),
            "waits": self._cluster.waits(),
        }
        return self._fixed | own | {"jobs": [work.record() for work in self._works]}

    def save(self, folder: RunFolder, state: str) -> dict[str, Any]:
        folder.write_json(self.name, record := self.now(state))
        return record
