"""One job of a sweep: whether it is done, what it would cost, and running it."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

from ... import __version__
from ...cluster.connection import Cluster
from ...evaluators.catalogue import is_named
from ...report.progress import Progress
from ...runner.session import SweepContext
from ...schemas import plans
from ...schemas.errors import CannotWrite, StagewiseError, explaining_shortages
from ...schemas.generation import Checkpoint, Needs, SampleRequest
from ...schemas.grading import GRADER_VERSION
from ...schemas.keys import digest
from ...schemas.plans import Job
from ...schemas.requests import PerplexityRequest, Question, Request
from ...storage import checkpoints
from ...storage.corpus import ENDINGS
from ...storage.fingerprints import fingerprint
from ...storage.listing import list_files
from ...storage.run_folder import RunFolder

_BYTES_A_TOKEN = 4


class _Foreseen(Exception):
    pass


class Inputs:
    """Each input is looked at once, however many jobs read it."""

    def __init__(self) -> None:
        self.files = cache(
            lambda source: digest([(path, fingerprint(path)) for path in list_files(source, ENDINGS)])
        )

    def of(self, job: Job) -> list[str]:
        sources = (getattr(job.settings, name, None) for name in plans.INPUTS)
        return [self.files(source) for source in sources if source and not is_named(source)]


class JobRun:
    def __init__(self, job: Job) -> None:
        self.job, self.state, self.progress = job, "waiting", Progress(quiet=True)
        self.checkpoint: Checkpoint | None = None
        self.facts: dict[str, Any] = {}  # its result's name and scores, or its error
        self._memo = ""

    def look_up(self, inputs: Inputs, folder: RunFolder) -> None:
        """A job whose model, inputs and settings are those of a finished one is done."""
        own = {name: getattr(self.job.settings, name) for name in plans.options_of(type(self.job.settings))}
        own = {name: value for name, value in own.items() if name not in ("workers", "gpus_per_replica")}
        models = [self.checkpoint.identity] if self.checkpoint else _identities(own)
        versions = __version__, GRADER_VERSION, sys.version_info[:2]
        self._memo = f"jobs/{digest(versions, self.job.command, own, models, inputs.of(self.job))}"
        if (known := folder.read_json(self._memo)) and folder.has_result(known["result"]):
            self.state, self.facts = "done", known

    def run(self, cluster: Cluster, needs: Needs) -> None:
        self.state = "running"
        try:
            with explaining_shortages():
                folder = RunFolder(self.job.settings.out)
                sweep = (
                    [SweepContext(cluster, self.checkpoint, folder, self.progress, needs)]
                    if self.checkpoint
                    else []
                )
                result = self._runner(self.job.settings, *sweep)
                self.facts = {"result": result.name} | {
                    key: result.to_dict()[key] for key in ("metrics", "count")
                }
                folder.write_json(self._memo, self.facts)
            self.state = "done"
        except Exception as error:
            self.fail(error)
            if isinstance(error, CannotWrite):  # nor could any other job keep its work
                cluster.fault = error

    def fail(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, StagewiseError) else f"{type(error).__name__}: {error}"
        self.state, self.facts = "failed", {"error": cause}

    def foresee(self, cluster: Cluster, folder: RunFolder, counts: bool) -> None:
        """Read the inputs, which raises what is wrong with them, and perhaps count what is missing."""

        def count(missing: Iterable[Request]) -> None:
            sizes = [_tokens(task) for task in missing] if counts else []
            self.facts = {"tasks": len(sizes), "tokens": round(sum(sizes))} if counts else {}
            raise _Foreseen

        if self.checkpoint:
            try:
                self._runner(
                    self.job.settings,
                    SweepContext(cluster, self.checkpoint, folder, self.progress, Needs(0), count),
                )
            except _Foreseen:
                return

    def record(self) -> dict[str, Any]:
        job, model = self.job, self.job.model
        own = {"name": job.name, "command": job.command.replace("_", "-"), "evaluation": job.evaluation}
        own |= {"model": model.name, "stage": model.stage, "location": model.location} if model else {}
        progress = {"progress": self.progress.counts()} if self.state == "running" else {}
        return own | {"state": self.state} | self.facts | progress

    @property
    def _runner(self) -> Any:
        return import_module(f"..{self.job.command}", __package__).run


def _identities(study: dict[str, Any]) -> list[object]:
    from ..studies.data import find_start

    names = [study.get("model"), study.get("scorer"), *study.get("candidates", ())]
    return [find_start(name, study["trust_remote_code"]).key for name in names if name]


def find_model(location: str, base: str | None, trust_remote_code: bool) -> Checkpoint | Exception:
    try:
        return checkpoints.find(location, base, trust_remote_code=trust_remote_code)
    except StagewiseError as error:
        return error


def _tokens(task: Request) -> float:
    """Text is counted by its bytes, and an answer at its longest."""
    if isinstance(task, SampleRequest):
        return task.sampling.max_new_tokens
    if isinstance(task, Question):
        prompt = task.prompt()
        text = "".join((prompt.text, *prompt.turns, *task.continuations))
        return len(text.encode()) / _BYTES_A_TOKEN + task.max_new_tokens
    share = task.windows.size / task.windows.stride / task.parts if isinstance(task, PerplexityRequest) else 1
    return len(task.text.encode()) / _BYTES_A_TOKEN * share
