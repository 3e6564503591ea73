"""One job of a sweep: whether it is done, what it would cost, and running it."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any
from uuid import uuid4

from ... import __version__
from ...cluster.connection import Cluster
from ...evaluators.catalogue import is_named
from ...evaluators.scorers.user_file import ScorerFile, is_scorer_file
from ...report.progress import Progress
from ...runner.session import SweepContext
from ...schemas import plans
from ...schemas.errors import CannotWrite, StagewiseError, explaining_shortages
from ...schemas.generation import Checkpoint, EngineRequirements, SampleRequest
from ...schemas.grading import GRADER_VERSION
from ...schemas.keys import digest
from ...schemas.plans import Job
from ...schemas.requests import PerplexityRequest, Question, Request
from ...schemas.results import Result
from ...storage.corpus import ENDINGS
from ...storage.fingerprints import fingerprint
from ...storage.listing import list_files
from ...storage.run_folder import RunFolder

_BYTES_PER_TOKEN = 4  # a rough figure, so that a dry run needs no tokenizer
_RESOURCE_OPTIONS = ("workers", "gpus_per_replica")  # they change no score, so they are left out of the key


class _DryRunFinished(Exception):
    """Ends a command once it knows its requests, before it loads a model."""


def scorer_file_of(job: Job) -> str | None:
    """Return the job's FILE.py:FUNCTION, if it has one."""
    if job.command == "bench" and is_scorer_file(job.settings.scorer):
        return str(job.settings.scorer)
    return None


class InputFingerprints:
    """Fingerprints each input once, however many jobs read it."""

    def __init__(self) -> None:
        self._cache: dict[object, str] = {}

    def of(self, job: Job) -> list[str]:
        sources = [getattr(job.settings, name, None) for name in plans.INPUTS]
        fingerprints = [self._fingerprint(source) for source in sources if source and not is_named(source)]
        if scorer := scorer_file_of(job):
            file = ScorerFile.read(scorer)
            # Where an edit could go unseen, the job is never taken for done. Its replies are still reused.
            fingerprints.append(uuid4().hex if file.has_unseen_code else file.key)
        return fingerprints

    def _fingerprint(self, source: str) -> str:
        if source not in self._cache:
            self._cache[source] = digest([(path, fingerprint(path)) for path in list_files(source, ENDINGS)])
        return self._cache[source]


class JobRun:
    """A job with its state: waiting, running, done or failed."""

    def __init__(self, spec: Job) -> None:
        self.spec = spec
        self.state = "waiting"
        self.checkpoint: Checkpoint | None = None  # a study has none
        self._progress = Progress(quiet=True)
        self._summary: dict[str, Any] = {}  # its result's name and scores, its error, or a dry run's estimate
        self._saved_name = ""  # of the summary, in the run folder

    def load_saved_result(self, inputs: InputFingerprints, folder: RunFolder) -> None:
        """Mark the job as done if one with the same model, inputs and settings has finished."""
        settings = self.spec.settings
        options = {
            name: getattr(settings, name)
            for name in plans.options_of(type(settings))
            if name not in _RESOURCE_OPTIONS
        }
        models = [self.checkpoint.identity] if self.checkpoint else _study_model_keys(options)
        versions = (__version__, GRADER_VERSION, sys.version_info[:2])
        self._saved_name = (
            f"jobs/{digest(versions, self.spec.command, options, models, inputs.of(self.spec))}"
        )
        saved = folder.read_json(self._saved_name)
        if saved and folder.has_result(saved["result"]):
            self.state = "done"
            self._summary = saved

    def run(self, cluster: Cluster, requirements: EngineRequirements) -> None:
        self.state = "running"
        try:
            with explaining_shortages():
                folder = RunFolder(self.spec.settings.out)
                if self.checkpoint:
                    context = SweepContext(cluster, self.checkpoint, folder, self._progress, requirements)
                    result = self._run_command(context)
                else:
                    result = self._run_command()
                fields = result.to_dict()
                self._summary = {
                    "result": result.name,
                    "metrics": fields["metrics"],
                    "count": fields["count"],
                }
                folder.write_json(self._saved_name, self._summary)
            self.state = "done"
        except Exception as error:
            self.fail(error)
            if isinstance(error, CannotWrite):  # no other job could save its results either
                cluster.fault = error

    def fail(self, error: Exception) -> None:
        cause = str(error) if isinstance(error, StagewiseError) else f"{type(error).__name__}: {error}"
        self._summary = {"error": cause}
        self.state = "failed"

    def dry_run(self, cluster: Cluster, folder: RunFolder, estimate_cost: bool) -> None:
        """Read the job's inputs, and raise if they are wrong. A study is not checked."""

        def on_requests(missing: Iterable[Request]) -> None:
            if estimate_cost:
                tokens = [_estimate_tokens(request) for request in missing]
                self._summary = {"tasks": len(tokens), "tokens": round(sum(tokens))}
            raise _DryRunFinished

        if self.checkpoint:
            context = SweepContext(
                cluster, self.checkpoint, folder, self._progress, EngineRequirements(0), on_requests
            )
            with suppress(_DryRunFinished):
                self._run_command(context)

    def status(self) -> dict[str, Any]:
        spec = self.spec
        status: dict[str, Any] = {
            "name": spec.name,
            "command": spec.command.replace("_", "-"),
            "evaluation": spec.evaluation,
        }
        if spec.model:
            status |= {"model": spec.model.name, "stage": spec.model.stage, "location": spec.model.location}
        state = self.state  # read once, since the job's own thread may change it
        status |= {"state": state} | self._summary
        if state == "running":
            status["progress"] = self._progress.counts()
        return status

    def _run_command(self, *context: SweepContext) -> Result:
        command = import_module(f"..{self.spec.command}", __package__)
        result: Result = command.run(self.spec.settings, *context)
        return result


def _study_model_keys(options: dict[str, Any]) -> list[object]:
    from ..studies.initial_model import find_initial_model

    names = [options.get("model"), options.get("scorer"), *options.get("candidates", ())]
    return [find_initial_model(name, options["trust_remote_code"]).key for name in names if name]


def _estimate_tokens(request: Request) -> float:
    """Text is counted by its bytes, and a reply at its longest."""
    if isinstance(request, SampleRequest):
        return request.sampling.max_new_tokens
    if isinstance(request, Question):
        prompt = request.prompt()
        text = "".join((prompt.text, *prompt.turns, *request.continuations))
        return len(text.encode()) / _BYTES_PER_TOKEN + request.max_new_tokens
    tokens = len(request.text.encode()) / _BYTES_PER_TOKEN
    if isinstance(request, PerplexityRequest):
        # Overlapping windows read a token several times, and a long text is shared among several requests.
        return tokens * (request.windows.size / request.windows.stride / request.parts)
    return tokens
