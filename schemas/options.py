"""The parts of a command's settings that the runner and the cluster need. They never see the rest."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .grading import Limits

if TYPE_CHECKING:
    from .generation import Setup

PoolSize = tuple[int, int | None]  # the fewest and the most actors; None is as many as fit


@dataclass(frozen=True)
class RunOptions:
    out: str | Path | None  # the run folder
    items: str | Path | None
    address: str | None  # of a Ray cluster
    quiet: bool


@dataclass(frozen=True)
class ModelOptions:
    name: str  # as the user gave it
    setup: Setup  # as the user asked for it, so any part may be `auto`
    replicas: PoolSize | None = None
    gpus_per_replica: float | None = None
    trust_remote_code: bool = False
    window: int | None = None  # what a dry run assumes of a model that it has not seen


@dataclass(frozen=True)
class SandboxOptions:
    limits: Limits
    workers: int | None = None  # programs that run at a time on one machine
    nodes: PoolSize | None = None


@dataclass(frozen=True)
class MetricOptions:
    """Similarity metrics to report beside a task's own."""

    names: tuple[str, ...] = ()
    language: str | None = None
