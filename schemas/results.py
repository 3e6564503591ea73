"""What a command returns."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

REGRESSION = 3  # the exit status for one


@dataclass(frozen=True)
class Metric:
    """A score with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, Metric]
    count: int  # problems, items, documents or pairs
    details: dict[str, Any] = field(
        default_factory=dict, kw_only=True
    )  # the keys that a command adds to the JSON

    def to_dict(self) -> dict[str, Any]:
        metrics = {name: asdict(metric) for name, metric in self.metrics.items()}
        return {"metrics": metrics, "count": self.count} | self.details


def _no_table() -> Any:
    raise LookupError("the result has not been saved yet")


@dataclass(frozen=True, kw_only=True)
class Result(Scores):
    settings: dict[str, Any]
    groups: dict[str, Scores] = field(default_factory=dict)  # by capability, or by a column
    notes: list[str] = field(default_factory=list)  # for a person
    folder: str | None = None
    exit_status: int = 0  # 1 if a job of a sweep failed, and 3 for a regression
    name: str = ""  # of its files in that folder
    _read: Callable[[], Any] = field(default=_no_table, repr=False, compare=False)

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table` with one row per item, in input order."""
        return self._read()

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        groups = {name: scores.to_dict() for name, scores in self.groups.items()}
        return super().to_dict() | {"settings": self.settings} | ({"groups": groups} if groups else {})

    def to_record(self) -> dict[str, Any]:
        """Return what the run folder keeps."""
        return self.to_dict() | {"notes": self.notes}


@dataclass(frozen=True, kw_only=True)
class CodeResult(Result):
    verdicts: dict[str, int]  # samples by kind of verdict
    sampled: int  # samples made by this call; the others came from the run folder
    tested: int  # programs run by this call

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | {"verdicts": self.verdicts}

    def failures(self) -> Iterator[tuple[str, str]]:
        """Yield the task id and the result of each sample that did not pass."""
        for row in self.to_arrow().select(["task_id", "passed", "result"]).to_pylist():
            if not row["passed"]:
                yield row["task_id"], row["result"]


@dataclass(frozen=True)
class Diagnosis:
    isolation: tuple[str, ...]  # the layers that held
    unavailable: dict[str, str]  # the others, each with the host's reason
    problem: str | None  # why model-written code cannot run here, and the fix
    gpus: list[str]
    versions: dict[str, str]
    gpu_problem: str | None  # why a GPU that is there cannot be used, and the fix
