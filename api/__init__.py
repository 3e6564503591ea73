"""Evaluate each stage of building a task-specific language model."""

from ._commands import bench, cloze, code, doctor, execute, pair_similarity, perplexity, similarity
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
    "pair_similarity",
    "perplexity",
    "similarity",
]
