"""Evaluate each stage of building a task-specific language model."""

from importlib import import_module

from . import report as _package  # noqa: F401 - once it is loaded, it cannot replace the function of its name

TYPE_CHECKING = False  # as in `typing`, which is slow to import
if TYPE_CHECKING:
    from ._commands import (
        bench,
        cloze,
        code,
        compare,
        doctor,
        execute,
        init,
        overlap,
        pair_similarity,
        perplexity,
        prune,
        prune_study,
        report,
        run,
        scaling,
        scaling_study,
        score,
        select,
        similarity,
        status,
    )
    from .schemas.errors import InputError, RunError, StagewiseError
    from .schemas.results import CodeResult, Diagnosis, Metric, Result, Scores

else:
    del report

__version__ = "0.2.0"
__all__ = [
    "CodeResult",
    "Diagnosis",
    "InputError",
    "Metric",
    "Result",
    "RunError",
    "Scores",
    "StagewiseError",
    "bench",
    "cloze",
    "code",
    "compare",
    "doctor",
    "execute",
    "init",
    "overlap",
    "pair_similarity",
    "perplexity",
    "prune",
    "prune_study",
    "report",
    "run",
    "scaling",
    "scaling_study",
    "score",
    "select",
    "similarity",
    "status",
]


def __getattr__(name: str) -> object:
    """Load the public names on first use, so that the command line is ready for Ctrl-C before they load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    for module in ("._commands", ".schemas.errors", ".schemas.results"):
        found = vars(import_module(module, __name__))
        globals().update({public: found[public] for public in __all__ if public in found})
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
