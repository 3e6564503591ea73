"""A set of problems, found by the ids that different tools give them."""

import os
from collections.abc import Iterable, Sequence

from ....schemas.errors import InputError
from ....schemas.problems import Problem
from ....schemas.rows import Row
from ....storage.reader import read_all, read_rows
from ...catalogue import BENCHMARKS, find_entry
from .layouts import read_problem


def read_benchmark(name_or_path: str, encoding: str = "utf-8") -> Benchmark:
    if entry := find_entry(name_or_path):
        if entry.kind != "code":
            raise InputError(f"{name_or_path} has questions, not code problems. Use `bench` or `score`.")
        return Benchmark(name_or_path, *entry.read())
    if not os.path.exists(os.path.expanduser(name_or_path)):
        raise InputError(f"The benchmark {name_or_path} is neither a file nor one of {', '.join(BENCHMARKS)}")
    return Benchmark(name_or_path, read_all(read_rows(name_or_path, encoding)))


class Benchmark:
    def __init__(self, name: str, rows: Iterable[Row], example_rows: Iterable[Row] = ()) -> None:
        self.name = name
        self.problems: list[Problem] = []
        self.examples = [read_problem(row, index) for index, row in enumerate(example_rows)]
        self._index_by_id: dict[str, int] = {}
        self._indexes_by_alias: dict[str, set[int]] = {}
        for index, row in enumerate(rows):
            problem = read_problem(row, index)
            if str(problem.task_id) in self._index_by_id:
                raise row.error(f"the task id {problem.task_id} was used before")
            self.problems.append(problem)
            self._index_by_id[str(problem.task_id)] = index
            task_id = str(problem.task_id).strip().lower()
            for alias in (task_id, task_id.rpartition("/")[2], f"{problem.family.lower()}/{task_id}"):
                self._indexes_by_alias.setdefault(alias, set()).add(index)

    def index(self, task_id: object) -> int:
        """Return a problem's index. `Mbpp/2`, `MBPP/2` and `2` are one problem; `HumanEval/2` is not."""
        if str(task_id) in self._index_by_id:
            return self._index_by_id[str(task_id)]
        matches = self._indexes_by_alias.get(str(task_id).strip().lower(), set())
        if len(matches) != 1:
            first, last = self.problems[0].task_id, self.problems[-1].task_id
            raise InputError(
                f"{self.name} has {'more than one' if matches else 'no'} problem {task_id!r:.80}. "
                f"Its ids run from {first} to {last}; is --benchmark right?"
            )
        return next(iter(matches))

    def select(self, task_ids: Sequence[str | int]) -> list[int]:
        """Return the indexes of these problems, or of all if none is named."""
        if not task_ids:
            return list(range(len(self.problems)))
        return sorted({self.index(task_id) for task_id in task_ids})
