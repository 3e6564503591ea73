"""The stage that has each distinct output scored once."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from ..schemas.evaluation import Output, Task, WorkerScorer
from ..storage.run_folder import RunFolder
from ..storage.store import Record, Store

_Tag = tuple[str, int]  # a score's key, and its item's index


class Scoring:
    """It has work only for a `WorkerScorer`. A plain function is called when the grades are read."""

    def __init__(self, task: Task[Any, Any], store: Store) -> None:
        self._task, self._items, self._store = task, task.items, store
        self.worker_scorer = task.scorer if isinstance(task.scorer, WorkerScorer) else None
        self.outputs = 0  # added so far
        self.unscored = 0  # of those, how many wait for a score
        self.scored = 0  # requests that the worker has answered
        self.backlog: deque[tuple[_Tag, object]] = deque()  # for outputs that came after `resume`
        self._earlier: Iterator[tuple[str, Output, int]] | None = None  # those that came before it
        self._waiting_by_key: dict[str, int] = {}  # how many outputs wait for each request

    def add(self, output: Output) -> None:
        self.outputs += 1
        scorer = self.worker_scorer
        if scorer is None:
            self._store.add_output(output, "")
            return
        item = self._items[output.item]
        key = scorer.key(item, output)
        self._store.add_output(output, key)
        if self._earlier is not None and key not in self._store:
            self.unscored += 1
            if self._wait_for(key, copies=1):
                self.backlog.append(((key, output.item), scorer.request(item, output)))

    def resume(self, folder: RunFolder, scope: str) -> None:
        """Read the saved scores. The outputs so far that have none become this stage's first work."""
        if self.worker_scorer is None:
            return
        if self.worker_scorer.journal:
            self._store.resume(folder, f"{self.worker_scorer.journal}/{scope}")
        self.unscored = self._store.count_unscored()
        self._earlier = self._store.unscored()

    def take(self) -> tuple[_Tag, object] | None:
        assert self.worker_scorer and self._earlier is not None
        for key, output, copies in self._earlier:
            if key in self._store:  # two items are alike, or a new output got there first
                self.unscored -= copies
            elif self._wait_for(key, copies):
                return (key, output.item), self.worker_scorer.request(self._items[output.item], output)
        return self.backlog.popleft() if self.backlog else None

    def done(self, tag: _Tag, answer: Record) -> None:
        key, _ = tag
        self._store.add(key, answer)
        self.unscored -= self._waiting_by_key.pop(key)
        self.scored += 1

    def name(self, tag: _Tag) -> str:
        return f"scoring {self._task.item_name(tag[1])}"

    def graded(self) -> Iterator[tuple[Output, Any]]:
        """Yield every output in order, with its grade. A missing one is a fault, never a gap in a metric."""
        scorer = self._task.scorer
        for output, record in self._store.outputs():
            if callable(scorer):
                yield output, scorer(self._items[output.item], output)
            elif record is None:
                raise LookupError(f"an output for {self._task.item_name(output.item)} has no score")
            else:
                yield output, scorer.decode(record)

    def _wait_for(self, key: str, copies: int) -> bool:
        """Return whether these are the first outputs to wait for that score, which then must be asked for."""
        is_first = key not in self._waiting_by_key
        self._waiting_by_key[key] = self._waiting_by_key.get(key, 0) + copies
        return is_first
