"""The commands as Python functions. Each imports its machinery only when it is called."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature
from typing import Any

from .schemas.errors import explaining_shortages
from .schemas.results import CodeResult, Diagnosis, Result
from .schemas.settings.checking import checked
from .schemas.settings.data import (
    OverlapSettings,
    PruneSettings,
    PruneStudySettings,
    ScalingSettings,
    ScalingStudySettings,
    SelectSettings,
)
from .schemas.settings.scoring import (
    BenchSettings,
    ClozeSettings,
    CodeSettings,
    ExecuteSettings,
    PerplexitySettings,
    ScoreSettings,
    SimilaritySettings,
)
from .schemas.settings.sweeps import (
    CompareSettings,
    InitSettings,
    ReportSettings,
    StatusSettings,
    SweepSettings,
)

COMMANDS: dict[str, Callable[..., Any]] = {}  # by their names on the command line


def _takes[**Arguments, Settings, Outcome](
    kind: Callable[Arguments, Settings],
) -> Callable[[Callable[[Settings], Outcome]], Callable[Arguments, Outcome]]:
    """Give a function the fields of a settings class as its parameters, checked before it runs."""
    signature = _signature(kind)

    def decorate(run: Callable[[Settings], Outcome]) -> Callable[Arguments, Outcome]:
        @wraps(run)
        def command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Outcome:
            with explaining_shortages():
                settings = checked(kind, signature.bind(*args, **kwargs).arguments)
                _check_files(vars(settings))
                return run(settings)

        vars(command)["__signature__"] = signature.replace(return_annotation=run.__annotations__["return"])
        vars(command)["settings"] = kind
        COMMANDS[run.__name__.replace("_", "-")] = command
        return command

    return decorate


def _check_files(settings: dict[str, Any]) -> None:
    from .storage.inputs import check_encodings, sources_of
    from .storage.outputs import check_outputs

    check_outputs(settings)
    # A sweep knows its inputs only once it has read its plan.
    if "encoding" in settings and "plan" not in settings:
        check_encodings(settings["encoding"], sources_of(settings))


def _signature(kind: Any) -> Signature:
    parameters = [
        Parameter(
            field.name,
            Parameter.KEYWORD_ONLY if field.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if info.is_required() else info.get_default(call_default_factory=True),
            annotation=info.annotation,
        )
        for field in fields(kind)
        for info in [kind.__pydantic_fields__[field.name]]
    ]
    return Signature(sorted(parameters, key=lambda parameter: parameter.kind))


@_takes(CodeSettings)
def code(settings: CodeSettings) -> CodeResult:
    """Sample completions from a model, test them in sandboxes, and report pass@k."""
    from .commands.code import run

    return run(settings)


@_takes(ExecuteSettings)
def execute(settings: ExecuteSettings) -> CodeResult:
    """Test samples that were made elsewhere, and report pass@k."""
    from .commands.execute import run

    return run(settings)


@_takes(PerplexitySettings)
def perplexity(settings: PerplexitySettings) -> Result:
    """Score a corpus: cross-entropy, perplexity and bits per byte."""
    from .commands.perplexity import run

    return run(settings)


@_takes(ClozeSettings)
def cloze(settings: ClozeSettings) -> Result:
    """Measure how often a model fills in a last word or a blank."""
    from .commands.cloze import run

    return run(settings)


@_takes(BenchSettings)
def bench(settings: BenchSettings) -> Result:
    """Score a model on your own multiple-choice or open questions."""
    from .commands.bench import run

    return run(settings)


@_takes(ScoreSettings)
def score(settings: ScoreSettings) -> Result:
    """Grade replies that were made elsewhere, with a built-in scorer or your own."""
    from .commands.score import run

    return run(settings)


@_takes(SimilaritySettings)
def similarity(settings: SimilaritySettings) -> Result:
    """Score predictions against references, as text or as code."""
    from .commands.similarity import run

    return run(settings)


@_takes(ScalingSettings)
def scaling(settings: ScalingSettings) -> Result:
    """Fit a scaling law to a table of runs, and say whether more data would help."""
    from .commands.scaling import run

    return run(settings)


@_takes(ScalingStudySettings)
def scaling_study(settings: ScalingStudySettings) -> Result:
    """Train on nested subsets of a corpus, and say whether more data would help."""
    from .commands.scaling_study import run

    return run(settings)


@_takes(PruneSettings)
def prune(settings: PruneSettings) -> Result:
    """Score the documents of a corpus, and keep the useful ones."""
    from .commands.prune import run

    return run(settings)


@_takes(PruneStudySettings)
def prune_study(settings: PruneStudySettings) -> Result:
    """Train on pruned sets, and say how much of a corpus is redundant."""
    from .commands.prune_study import run

    return run(settings)


@_takes(OverlapSettings)
def overlap(settings: OverlapSettings) -> Result:
    """Find a benchmark's items in a training corpus."""
    from .commands.overlap import run

    return run(settings)


@_takes(SelectSettings)
def select(settings: SelectSettings) -> Result:
    """Rank base models for a task, a data size and a compute budget."""
    from .commands.select import run

    return run(settings)


@_takes(SweepSettings)
def run(settings: SweepSettings) -> Result:
    """Run a plan's models and evaluations, or what of them is still missing."""
    from .commands.sweep.run import run

    return run(settings)


@_takes(StatusSettings)
def status(settings: StatusSettings) -> Result:
    """Show a run's progress, rates and failures, from its folder alone."""
    from .commands.status import run

    return run(settings)


@_takes(InitSettings)
def init(settings: InitSettings) -> Result:
    """Write a commented starter plan."""
    from .commands.init import run

    return run(settings)


@_takes(CompareSettings)
def compare(settings: CompareSettings) -> Result:
    """Say whether one run is better than another, and list the items that flipped."""
    from .commands.compare import run

    return run(settings)


@_takes(ReportSettings)
def report(settings: ReportSettings) -> Result:
    """Write one file that says whether each stage helped."""
    from .commands.report import run

    return run(settings)


def pair_similarity(
    prediction: str, references: str | Sequence[str], metric: str, language: str | None = None
) -> float:
    """Return one prediction's score, as `similarity` gives it in an item line."""
    from .evaluators.metrics.similarity.scoring import score_pair

    others = [references] if isinstance(references, str) else references
    return score_pair((prediction, *others), metric, language)


def doctor() -> Diagnosis:
    """Check the sandbox's isolation, the GPUs and the installed versions."""
    from .commands.doctor import run

    return run()
