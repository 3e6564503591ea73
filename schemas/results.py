"""What a command returns."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from .grading import Verdict


@dataclass(frozen=True)
class Metric:
    """A score with its 95% interval."""

    value: float
    low: float
    high: float


class Graded(NamedTuple):
    """One sample with its verdict."""

    problem: int  # its place among the run's problems
    text: str
    fields: dict[str, Any]
    verdict: Verdict


@dataclass(frozen=True)
class Result:
    metrics: dict[str, Metric]
    count: int  # problems
    settings: dict[str, Any]
    verdicts: dict[str, int]  # samples by kind of verdict
    sampled: int  # samples made by this call; the others came from the run folder
    tested: int  # programs run by this call
    notes: list[str]
    folder: str
    _read: Callable[[], Any] = field(repr=False, compare=False)

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table` with one row per sample, in input order."""
        return self._read()

    def failures(self) -> Iterator[tuple[str, str]]:
        """Yield the task id and the result of each sample that did not pass."""
        for row in self.to_arrow().select(["task_id", "passed", "result"]).to_pylist():
            if not row["passed"]:
                yield row["task_id"], row["result"]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        metrics = {name: asdict(metric) for name, metric in self.metrics.items()}
        return {"metrics": metrics, "count": self.count, "settings": self.settings}


@dataclass(frozen=True)
class Diagnosis:
    isolation: tuple[str, ...]  # the layers that held
    unavailable: dict[str, str]  # the others, each with the host's reason
    problem: str | None  # why model-written code cannot run here, and the fix
    gpus: list[str]
    versions: dict[str, str]
