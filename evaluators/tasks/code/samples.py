"""Reads samples made elsewhere: human-eval's `completion`, evalplus's `solution`, bigcode's lists."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ....schemas.errors import InputError
from ....schemas.grading import Form, Verdict
from ....schemas.rows import Row
from .benchmark import Benchmark

_FENCES = ("```", "~~~", "[PYTHON]")


class Given(NamedTuple):
    problem: int
    text: str
    form: Form
    fields: dict[str, Any]


def read_samples(rows: Iterable[Row], benchmark: Benchmark, extract: bool) -> Iterator[Given]:
    for position, row in enumerate(rows):
        for sample in _generations(row, position, benchmark) if isinstance(row.value, list) else [row]:
            # A `solution` beside a `completion` is often the reference, so it never takes its place.
            form: Form = "completion" if sample.names("completion") else "solution"
            if "task_id" not in sample or form not in sample:
                raise sample.lacks("`task_id` and a text in `completion` or `solution`")
            try:
                problem = benchmark.place(sample.get("task_id"))
            except InputError as error:
                raise sample.error(str(error)) from None
            yield Given(problem, sample.text(form), "reply" if extract else form, sample.value)


def _generations(row: Row, position: int, benchmark: Benchmark) -> Iterator[Row]:
    """bigcode's generations.json is one list of whole programs for each problem, in order."""
    if position >= len(benchmark.problems):
        raise row.error(
            f"more lists of generations than the {len(benchmark.problems)} problems of {benchmark.name}"
        )
    for program in row.value:
        yield Row(row.place, {"task_id": benchmark.problems[position].task_id, "solution": program})


def is_unextracted_reply(text: str, verdict: Verdict) -> bool:
    """Whether a sample was tested as it is, and failed as a chat reply would."""
    return (
        verdict.kind == "syntax error" and verdict.solution is None and any(map(text.__contains__, _FENCES))
    )


def references(benchmark: Benchmark) -> Iterator[Given]:
    if all(problem.reference is None for problem in benchmark.problems):
        raise InputError(f"{benchmark.name} has no reference solutions to check")
    for at, problem in enumerate(benchmark.problems):
        if problem.reference is not None:
            yield Given(at, problem.reference, "solution", {"task_id": problem.task_id})
