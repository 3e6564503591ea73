"""Evaluate each stage of building a task-specific language model."""

from . import report as _package  # noqa: F401 - once it is loaded, it cannot replace the function of its name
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
    select,
    similarity,
    status,
)
from .schemas.errors import InputError, RunError, StagewiseError
from .schemas.results import CodeResult, Diagnosis, Metric, Result, Scores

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
    "select",
    "similarity",
    "status",
]
