"""A set of problems, found by the ids that different tools give them."""

from collections.abc import Iterable, Sequence

from ....schemas.errors import InputError
from ....schemas.problems import Problem
from ....schemas.rows import Row
from .layouts import read_problem


class Benchmark:
    def __init__(self, name: str, rows: Iterable[Row], spare_rows: Iterable[Row] = ()) -> None:
        self.name = name
        self.problems: list[Problem] = []
        self.spare = [read_problem(row, at) for at, row in enumerate(spare_rows)]
        self._places: dict[str, int] = {}
        for row in rows:
            problem = read_problem(row, len(self.problems))
            if self._places.setdefault(str(problem.task_id), len(self.problems)) != len(self.problems):
                raise row.error(f"the task id {problem.task_id} was used before")
            self.problems.append(problem)
        self._aliases: dict[str, set[int]] = {}
        for at, problem in enumerate(self.problems):
            task_id = str(problem.task_id).strip().lower()
            for alias in (task_id, task_id.rpartition("/")[2], f"{problem.family.lower()}/{task_id}"):
                self._aliases.setdefault(alias, set()).add(at)

    def place(self, task_id: object) -> int:
        """Return a problem's position. `Mbpp/2`, `MBPP/2` and `2` are one problem; `HumanEval/2` is not."""
        if str(task_id) in self._places:
            return self._places[str(task_id)]
        matches = self._aliases.get(str(task_id).strip().lower(), set())
        if len(matches) != 1:
            first, last = self.problems[0].task_id, self.problems[-1].task_id
            raise InputError(
                f"{self.name} has {'more than one' if matches else 'no'} problem {task_id!r:.80}. "
                f"Its ids run from {first} to {last}; is --benchmark right?"
            )
        return next(iter(matches))

    def chosen(self, tasks: Sequence[str | int]) -> list[int]:
        """Return the positions of these problems, or of all if none is named."""
        return sorted({self.place(task) for task in tasks} or range(len(self.problems)))
