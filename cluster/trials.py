"""Runs training trials in parallel as Ray tasks. A trial that the run folder holds is not run again."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

from ..report.progress import Progress
from ..schemas.generation import Placement
from ..schemas.keys import digest
from ..schemas.training import InitialModel, StudyData, TrainingSize, Trial, TrialResult
from ..storage.run_folder import RunFolder
from .connection import Cluster

_VERSION = 1  # raise this when a change to training changes a result
PAUSE_SECONDS = 300.0  # how often a long trial's state goes to the run folder
# Memory for a parameter: a frozen weight, or a weight with its gradient and AdamW's two moments.
_LORA_BYTES = 6
_FULL_BYTES = 20
_OVERHEAD_BYTES = 2 << 30  # for activations and torch itself


def _on_worker(function_name: str, *arguments: Any) -> Any:
    """Call a function of the training loop. It goes by name, so that the driver never imports torch."""
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
    from ..models.training import loop

    return getattr(loop, function_name)(*arguments)


class _EncodedRefs(NamedTuple):
    """Ray's references to the two results of `loop.encode`."""

    tokens: Any
    size: Any


class TrialRunner(ExitStack):
    """Ray starts only once a trial is missing from the folder."""

    def __init__(
        self, data: StudyData, folder: RunFolder, *, address: str | None, workers: int | None, quiet: bool
    ) -> None:
        super().__init__()
        self._data = data
        self._folder = folder
        self._workers = workers
        self._encoded: dict[str, _EncodedRefs] = {}
        self.trained = 0  # trials that were run, not read from the folder
        self._progress = self.enter_context(Progress(quiet))
        self._cluster = self.enter_context(Cluster(address, self._progress))

    def size(self, model: InitialModel) -> TrainingSize:
        name = self._saved_name(model)
        saved = self._folder.read_json(name)
        if saved is None:
            saved = self._get(self._encode(model).size)._asdict()
            self._folder.write_json(name, saved)
        return TrainingSize(**saved)

    def run(self, trials: Sequence[Trial]) -> list[TrialResult]:
        names = [self._saved_name(trial.model, trial[1:]) for trial in trials]
        results: dict[str, TrialResult] = {}
        missing: dict[str, Trial] = {}
        for name, trial in dict(zip(names, trials, strict=True)).items():
            saved = self._folder.read_json(name)
            if saved is None:
                missing[name] = trial
            else:
                results[name] = TrialResult(**saved)
        if missing:
            results |= self._train(missing)
        return [results[name] for name in names]

    def _train(self, trials: dict[str, Trial]) -> dict[str, TrialResult]:
        concurrency, placement = self._plan(list(trials.values()))
        # Trials are popped from the end, so the longest start first.
        waiting = sorted(trials, key=lambda name: len(trials[name].documents))
        running: dict[Any, str] = {}
        results: dict[str, TrialResult] = {}
        self._progress.follow("trials", len(trials), lambda: len(results))
        while waiting or running:
            while waiting and len(running) < concurrency:
                name = waiting.pop()
                running[self._submit(name, trials[name], placement)] = name
            [finished], _ = self._ray.wait(list(running))
            name = running.pop(finished)
            returned = self._get(finished)
            if isinstance(returned, bytes):  # the trial paused, and this is its state
                self._folder.write_bytes(f"{name}.paused", returned)
                waiting.append(name)
            else:
                results[name] = returned
                self._folder.write_json(name, returned._asdict())
                self._folder.remove(f"{name}.paused")
                self.trained += 1
        return results

    def _submit(self, name: str, trial: Trial, placement: Placement) -> Any:
        tokens = self._encode(trial.model).tokens
        paused = self._folder.read_bytes(f"{name}.paused")
        task = self._remote(num_cpus=placement.threads, num_gpus=placement.gpus)
        return task.remote("train", trial, tokens, len(self._data.training), placement, PAUSE_SECONDS, paused)

    def _plan(self, trials: list[Trial]) -> tuple[int, Placement]:
        """Return how many trials run at a time, and the resources of one."""
        memory = 0
        for trial in trials:
            bytes_per_param = _LORA_BYTES if trial.recipe.lora else _FULL_BYTES
            memory = max(memory, self.size(trial.model).params * bytes_per_param)
        resources = self._cluster.resources(gpus=True)
        return resources.plan_trials(len(trials), self._workers, memory + _OVERHEAD_BYTES)

    def _encode(self, model: InitialModel) -> _EncodedRefs:
        """Tokenize the data once for each model. The tokens stay in Ray's object store."""
        key = model.key
        if key not in self._encoded:
            data = self._data
            task = self._remote(num_returns=2)
            self._progress.status(f"Tokenizing for {model.name}")
            references = task.remote("encode", model, data.training + data.held_out, len(data.training))
            self._encoded[key] = _EncodedRefs(*references)
        return self._encoded[key]

    def _remote(self, **options: Any) -> Any:
        from .runtime_env import runtime_env_options

        # Ray would keep the process for the next task, and with it the memory that CUDA has taken.
        max_calls = 1 if options.get("num_gpus") else 0
        return self._ray.remote(max_calls=max_calls, **options, **runtime_env_options())(_on_worker)

    def _saved_name(self, model: InitialModel, trial_fields: tuple[object, ...] = ()) -> str:
        return f"trials/{digest(_VERSION, self._data.key, model.key, trial_fields)}"

    def _get(self, reference: Any) -> Any:
        from .faults import to_user_error

        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            raise to_user_error("trial", error) from None

    @cached_property
    def _ray(self) -> Any:
        """The `ray` module, once the cluster is connected."""
        self._cluster.resources(gpus=True)
        import ray

        return ray
