"""Evaluate each stage of building a task-specific language model."""

from ._commands import code, doctor, execute
from .schemas.errors import InputError, RunError, StagewiseError
from .schemas.results import Diagnosis, Metric, Result

__version__ = "0.1.0"
__all__ = [
    "Diagnosis",
    "InputError",
    "Metric",
    "Result",
    "RunError",
    "StagewiseError",
    "code",
    "doctor",
    "execute",
]
