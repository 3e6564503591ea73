"""The stage that asks a model for the outputs that the run folder lacks, and passes each on to be scored."""

from collections.abc import Iterator
from typing import Any

from ..schemas.evaluation import Task
from ..schemas.requests import Request
from .journals import AnswerJournal, SampleJournal
from .replica_model import ReplicaModel
from .scoring import Scoring

_LONGEST_BACKLOG = 50_000  # unscored outputs at which generation waits

_Tag = tuple[str, int]  # a prompt's key, and the number of the request for it


class Generation:
    def __init__(self, command: str, task: Task[Any, Any], model: ReplicaModel, scoring: Scoring) -> None:
        self._folder, self._scoring = model.session.folder, scoring
        self._journal: Any
        if task.repeats:
            self._journal = SampleJournal(
                model.identity, task.repeats, "reply" if model.is_chat else "completion"
            )
        else:
            self._journal = AnswerJournal(model.identity, command)
        self.scope: str = self._journal.scope
        self.progress_label: str = self._journal.progress_label
        self._prompts: dict[str, Any] = {}
        self._items: dict[str, list[int]] = {}  # items with the same prompt share its outputs
        self.prompt_keys: list[str] = []  # in the order of the items
        prompts = task.prompts()
        for item, prompt in prompts.items():
            key = self._journal.key(prompt)
            self.prompt_keys.append(key)
            self._prompts[key] = prompt
            self._items.setdefault(key, []).append(item)
        self._requests_per_prompt: int = self._journal.requests_per_prompt
        self._copies: int = self._journal.outputs_per_item // self._requests_per_prompt
        self._is_done = {key: bytearray(self._requests_per_prompt) for key in self._prompts}
        self._to_send = self.missing_requests()
        self.outputs: int = len(prompts) * self._journal.outputs_per_item  # that there will be in the end
        self.missing = len(self._prompts) * self._requests_per_prompt
        self.generated = 0

    def resume(self) -> None:
        """Pass on the outputs that the run folder has."""
        for row in self._folder.replay(self._journal.name):
            key, number, answer = self._journal.from_row(row)
            if key in self._is_done and number < self._requests_per_prompt and not self._is_done[key][number]:
                self._accept(key, number, answer)

    def missing_requests(self) -> Iterator[tuple[_Tag, Request]]:
        for key, prompt in self._prompts.items():
            for number, is_done in enumerate(self._is_done[key]):
                if not is_done:
                    yield (key, number), self._journal.request(prompt, number)

    def examples(self) -> list[Request]:
        """Return a request for each prompt that still needs one, to check before the weights load."""
        unfinished = (prompt for key, prompt in self._prompts.items() if not all(self._is_done[key]))
        return [self._journal.request(prompt, 0) for prompt in unfinished]

    def take(self) -> tuple[_Tag, Request] | None:
        if len(self._scoring.backlog) >= _LONGEST_BACKLOG:
            return None
        return next(self._to_send, None)

    def done(self, tag: _Tag, answer: object) -> None:
        key, number = tag
        self._folder.append(self._journal.name, self._journal.to_row(key, self._prompts[key], number, answer))
        self._accept(key, number, answer)
        self.generated += 1

    def name(self, tag: _Tag) -> str:
        key, number = tag
        return str(self._journal.request_name(self._prompts[key], number))

    def _accept(self, key: str, number: int, answer: object) -> None:
        self._is_done[key][number] = True
        self.missing -= 1
        for item in self._items[key]:
            for sample in range(number, number + self._copies):
                self._scoring.add(self._journal.output(item, sample, answer))
