"""Runs the trials that a run folder lacks, side by side as Ray tasks."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

from ..report.progress import Progress
from ..schemas.generation import Placement
from ..schemas.keys import digest
from ..schemas.settings.data import TrainingSettings
from ..schemas.training import Facts, Lessons, Outcome, Start, Trial
from ..storage.run_folder import RunFolder
from .connection import Cluster

_VERSION = 1  # raise this when a change to training changes an outcome
PAUSE_SECONDS = 300.0  # how often a long trial's state goes to the run folder


def _on_worker(name: str, *given: Any) -> Any:
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    from ..models.training import loop

    return getattr(loop, name)(*given)


class Trials(ExitStack):
    def __init__(self, lessons: Lessons, folder: RunFolder, settings: TrainingSettings) -> None:
        super().__init__()
        self._lessons, self._folder, self._settings = lessons, folder, settings
        self._encoded: dict[str, Any] = {}
        self.trained = self._asked = 0
        self._progress = self.enter_context(Progress(settings.quiet))
        self._cluster = self.enter_context(Cluster(settings.address, self._progress))

    def facts(self, start: Start) -> Facts:
        name = f"trials/{self._key(start)}"
        if (known := self._folder.read_json(name)) is None:
            self._folder.write_json(name, known := self._get(self._encode(start)[1])._asdict())
        return Facts(**known)

    def run(self, trials: Sequence[Trial]) -> list[Outcome]:
        names = [f"trials/{self._key(trial.start, *trial[1:])}" for trial in trials]
        known = {name: self._folder.read_json(name) for name in names}
        missing = {name: trial for name, trial in zip(names, trials, strict=True) if known[name] is None}
        if missing:
            self._train(missing, known)
        return [Outcome(**known[name] or {}) for name in names]

    def _train(self, missing: dict[str, Trial], known: dict[str, Any]) -> None:
        count, placement = self._plan(list(missing.values()))
        task = partial(self._task, num_cpus=placement.threads, num_gpus=placement.gpus)
        waiting = sorted(missing, key=lambda name: len(missing[name].documents))  # the longest go first
        running: dict[Any, str] = {}
        before = self.trained
        self._progress.follow("trials", len(missing), lambda: self.trained - before)
        while waiting or running:
            while waiting and len(running) < count:
                trial = missing[name := waiting.pop()]
                data, paused = self._encode(trial.start)[0], self._folder.read_bytes(f"{name}.paused")
                given = trial, data, len(self._lessons.training), placement, PAUSE_SECONDS, paused
                running[task().remote("train", *given)] = name
            [ended], _ = self._ray.wait(list(running))
            name, outcome = running.pop(ended), self._get(ended)
            if isinstance(outcome, bytes):
                self._folder.write_bytes(f"{name}.paused", outcome)
                waiting.append(name)
            else:
                known[name] = outcome._asdict()
                self._folder.write_json(name, known[name])
                self._folder.remove(f"{name}.paused")
                self.trained += 1

    def _plan(self, trials: list[Trial]) -> tuple[int, Placement]:
        memory = max(self.facts(own.start).params * (6 if own.recipe.lora else 20) for own in trials)
        return self._cluster.resources(gpus=True).plan_trials(
            len(trials), self._settings.workers, memory + (2 << 30)
        )

    def _encode(self, start: Start) -> Any:
        if (key := self._key(start)) not in self._encoded:
            lessons = self._lessons
            task = self._task(num_returns=2)
            self._progress.status(f"Tokenizing for {start.name}")
            self._encoded[key] = task.remote(
                "encode", start, lessons.training + lessons.held_out, len(lessons.training)
            )
        return self._encoded[key]

    def _task(self, **options: Any) -> Any:
        from .shipping import shipping

        # Ray would keep the process for the next task, and with it the memory that CUDA has taken.
        max_calls = 1 if options.get("num_gpus") else 0
        return self._ray.remote(max_calls=max_calls, **options, **shipping())(_on_worker)

    def _key(self, start: Start, *others: object) -> str:
        return digest(_VERSION, self._lessons.key, start.key, others)

    def _get(self, reference: Any) -> Any:
        from .faults import explained

        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise explained("trial", error) from None

    @cached_property
    def _ray(self) -> Any:
        self._cluster.resources(gpus=True)
        import ray

        return ray
