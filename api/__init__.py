"""Evaluate each stage of building a task-specific language model."""

from ._commands import (
    bench,
    cloze,
    code,
    doctor,
    execute,
    overlap,
    pair_similarity,
    perplexity,
    prune,
    prune_study,
    run,
    scaling,
    scaling_study,
    select,
    similarity,
    status,
)
from .schemas.errors import InputError, RunError, StagewiseError
from .schemas.results import CodeResult, Diagnosis, Metric, Result, Scores

__version__ = "0.1.0"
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
    "doctor",
    "execute",
    "overlap",
    "pair_similarity",
    "perplexity",
    "prune",
    "prune_study",
    "run",
    "scaling",
    "scaling_study",
    "select",
    "similarity",
    "status",
]
