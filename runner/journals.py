"""How a model's outputs are keyed, asked for and saved: as samples of a prompt, or as a question's answer."""

from dataclasses import replace
from typing import Any

from ..schemas.evaluation import Output, Repeats
from ..schemas.generation import Prompt, Sample, SampleRequest
from ..schemas.grading import Form
from ..schemas.keys import digest, text_key
from ..schemas.requests import Answer, Question

_SEED_HEX_DIGITS = 15  # so that a seed fits a signed 64-bit integer


class SampleJournal:
    progress_label = "sampled"

    def __init__(self, model_identity: tuple[object, ...], repeats: Repeats, form: Form) -> None:
        self._repeats, self._form = repeats, form
        self.scope = digest(*model_identity, repeats.sampling, repeats.seed)
        self.name = f"samples/{self.scope}"
        self.outputs_per_item = repeats.n
        # Greedy samples are all alike, so one stands for all.
        self.requests_per_prompt = repeats.n if repeats.sampling.temperature else 1

    def key(self, prompt: Prompt) -> str:
        return digest(self.scope, prompt)

    def request(self, prompt: Prompt, number: int) -> SampleRequest:
        """A sample's seed depends on nothing else, so neither does the sample."""
        seed_hex = text_key(f"{self._repeats.seed} {number} {prompt.name}")[:_SEED_HEX_DIGITS]
        return SampleRequest(prompt, self._repeats.sampling, int(seed_hex, 16))

    def request_name(self, prompt: Prompt, number: int) -> str:
        return f"sample {number} of {prompt.name}"

    def to_row(self, key: str, prompt: Prompt, number: int, sample: Sample) -> tuple[Any, ...]:
        return key, number, prompt.name, *sample

    def from_row(self, row: tuple[Any, ...]) -> tuple[str, int, Sample]:
        key, number, _, *sample = row
        return key, number, Sample(*sample)

    def output(self, item: int, number: int, sample: Sample) -> Output:
        position = item * self.outputs_per_item + number
        return Output(item, position, sample.text, self._form, None, number, sample.tokens, sample.truncated)


class AnswerJournal:
    progress_label = "answered"
    outputs_per_item = requests_per_prompt = 1

    def __init__(self, model_identity: tuple[object, ...], command: str) -> None:
        self._model_key = digest(*model_identity)
        self.scope = digest(self._model_key, command)
        self.name = f"answers/{self.scope}"

    def key(self, question: Question) -> str:
        return digest(self._model_key, replace(question, name=""))

    def request(self, question: Question, number: int) -> Question:
        return question

    def request_name(self, question: Question, number: int) -> str:
        return question.name

    def to_row(self, key: str, question: Question, number: int, answer: Answer) -> tuple[Any, ...]:
        return key, *answer

    def from_row(self, row: tuple[Any, ...]) -> tuple[str, int, Answer]:
        return row[0], 0, Answer(*row[1:])

    def output(self, item: int, number: int, answer: Answer) -> Output:
        return Output(
            item,
            position=item,
            text=answer.text,
            tokens=answer.tokens,
            truncated=answer.truncated,
            loglikelihoods=answer.loglikelihoods,
            greedy=answer.greedy,
            dropped_shots=answer.dropped_shots,
            lost_bytes=answer.lost_bytes,
        )
