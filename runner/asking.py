"""The stage that asks the replicas whatever a run folder has no answer to."""

from collections.abc import Iterable

from ..schemas.requests import Answer, Request
from ..storage.answers import Answers


class Asking:
    def __init__(self, tasks: Iterable[tuple[str, str, Request]], answers: Answers) -> None:
        """Each task comes with its key and its item's name."""
        self._tasks, self._answers = iter(tasks), answers
        self._under_way: dict[str, str] = {}
        self.answered = self.tokens = 0

    def take(self) -> tuple[str, Request] | None:
        for key, name, task in self._tasks:
            if key not in self._under_way and key not in self._answers:
                self._under_way[key] = name
                return key, task
        return None

    def done(self, tag: str, answer: Answer) -> None:
        self._answers.add(tag, answer)
        del self._under_way[tag]
        self.answered += 1
        self.tokens += answer.tokens

    def name(self, tag: str) -> str:
        return self._under_way[tag]
