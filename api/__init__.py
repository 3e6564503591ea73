"""Evaluate each stage of building a task-specific language model."""

from ._commands import code, doctor, execute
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
    "code",
    "doctor",
    "execute",
]
