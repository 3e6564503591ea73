"""Reads samples made elsewhere: human-eval's `completion`, evalplus's `solution`, bigcode's lists."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ....schemas.errors import InputError
from ....schemas.evaluation import Output
from ....schemas.grading import Form
from ....schemas.rows import Row
from .benchmark import Benchmark


def read_samples(rows: Iterable[Row], benchmark: Benchmark, extract: bool) -> Iterator[Output]:
    counts: Counter[int] = Counter()
    for position, row in enumerate(_sample_rows(rows, benchmark)):
        # A `solution` beside a `completion` is often the reference, so it never takes its place.
        form: Form = "completion" if row.names("completion") else "solution"
        if "task_id" not in row or form not in row:
            raise row.lacks("`task_id` and a text in `completion` or `solution`")
        try:
            problem = benchmark.index(row.get("task_id"))
        except InputError as error:
            raise row.error(str(error)) from None
        yield Output(
            problem, position, row.text(form), "reply" if extract else form, row.value, counts[problem]
        )
        counts[problem] += 1


def references(benchmark: Benchmark) -> Iterator[Output]:
    """Yield the benchmark's reference solutions as samples."""
    if all(problem.reference is None for problem in benchmark.problems):
        raise InputError(f"{benchmark.name} has no reference solutions to check")
    for index, problem in enumerate(benchmark.problems):
        if problem.reference is not None:
            yield Output(index, index, problem.reference, "solution", {"task_id": problem.task_id})


def select_samples(
    samples: Iterable[Output], wanted: Sequence[int], limit: int | None, source: object
) -> Iterator[Output]:
    """Yield the samples of the first `limit` wanted problems that come."""
    wanted_problems = set(wanted)
    chosen: set[int] = set()
    for sample in samples:
        if sample.item in wanted_problems and len(chosen) != limit:
            chosen.add(sample.item)
        if sample.item in chosen:
            yield sample
    if not chosen:
        raise InputError(f"{source} has no samples for the chosen problems")


def _sample_rows(rows: Iterable[Row], benchmark: Benchmark) -> Iterator[Row]:
    """bigcode's generations.json is one list of whole programs for each problem, in order."""
    for index, row in enumerate(rows):
        if not isinstance(row.value, list):
            yield row
        elif index < len(benchmark.problems):
            task_id = benchmark.problems[index].task_id
            yield from (Row(row.place, {"task_id": task_id, "solution": program}) for program in row.value)
        else:
            raise row.error(
                f"more lists of generations than the {len(benchmark.problems)} problems of {benchmark.name}"
            )
