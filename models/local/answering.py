"""Turns a task's text into an engine's tokens, and the engine's tokens into the answer."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from operator import eq
from typing import Any

from ...schemas.errors import InputError
from ...schemas.generation import (
    NOT_FINITE,
    Likelihood,
    Prompt,
    Sample,
    SampleRequest,
    Sampling,
    Span,
    TokenRequest,
)
from ...schemas.requests import (
    Answer,
    EmbeddingRequest,
    MemorizationRequest,
    PerplexityRequest,
    Question,
    Request,
)
from . import stopping
from .framing import Framing
from .futures import when_all


class Answering:
    def __init__(self, engine: Any, framing: Framing, adapter: str, vocabulary: int | None) -> None:
        self._engine, self._adapter, self._vocabulary = engine, adapter, vocabulary
        self._framing, self._tokenizer = framing, framing.tokenizer

    def submit(self, task: Request) -> Future[Any]:
        """A draw gives a `Sample`, and the other tasks an `Answer`."""
        if isinstance(task, SampleRequest):
            return self._sample(task)
        if isinstance(task, MemorizationRequest):
            return self._recite(task)
        if isinstance(task, EmbeddingRequest):
            return when_all([self._engine.submit(task.text)], lambda found: found[0])
        return self._read(task) if isinstance(task, PerplexityRequest) else self._answer(task)

    def _sample(self, draw: SampleRequest) -> Future[Sample]:
        prompt, tokens = draw.prompt, self._tokenizer.encode(draw.prompt)
        self._require_embeddings(tokens)
        room = min(draw.sampling.max_new_tokens, self._framing.window - len(tokens))
        request = TokenRequest(
            tokens,
            draw.seed,
            replace(draw.sampling, max_new_tokens=room),
            self._tokenizer.end_tokens(prompt),
            partial(self._tokenizer.has_ended, prompt),
            stopping.hints(prompt),
            self._adapter,
        )

        def finish(written: list[list[int]]) -> Sample:
            text, ended = self._tokenizer.answer(prompt, written[0])
            return Sample(text, len(written[0]), truncated=not ended)

        return when_all([self._engine.submit(request)], finish)

    def _answer(self, question: Question) -> Future[Answer]:
        fitted = self._framing.fit(question)
        answer = partial(Answer, dropped_shots=fitted.dropped_shots, lost_bytes=fitted.lost_bytes)

        def written(samples: list[Sample]) -> Answer:
            return answer([], [], samples[0].tokens, text=samples[0].text, truncated=samples[0].truncated)

        def scored(found: list[Likelihood]) -> Answer:
            tokens = sum(len(each.logprobs) for each in found)
            return answer([_total(each.logprobs) for each in found], [each.greedy for each in found], tokens)

        if fitted.spans:
            return when_all(self._score(fitted.spans), scored)
        greedy = Sampling(0.0, 1.0, question.max_new_tokens)
        return when_all([self._sample(SampleRequest(fitted.prompt, greedy, 0))], written)

    def _read(self, excerpt: PerplexityRequest) -> Future[Answer]:
        spans, unscored = self._framing.spans(excerpt)

        def scored(found: list[Likelihood]) -> Answer:
            values = [value for each in found for value in each.logprobs]
            squares, el2n = math.hypot(*values) ** 2, sum(each.el2n for each in found)
            return Answer([_total(values)], [], len(values), squares, lost_bytes=unscored, total=el2n)

        return when_all(self._score(spans), scored)

    def _recite(self, recital: MemorizationRequest) -> Future[Answer]:
        tokens, _ = self._tokenizer.document(recital.text, bos=True)
        shown, rest = tokens[: recital.prefix + 1], tokens[recital.prefix + 1 :][: recital.prefix]
        self._require_embeddings(shown)
        ends = self._tokenizer.end_tokens(Prompt(""))
        request = TokenRequest(
            tuple(shown), 0, Sampling(0.0, 1.0, len(rest)), ends, lambda _: False, (), self._adapter
        )

        def compared(written: list[list[int]]) -> Answer:
            return Answer(
                [], [], len(rest), total=sum(map(eq, rest, written[0], strict=False)) if rest else 0
            )

        return when_all([self._engine.submit(request)] if rest else [], compared)

    def _score(self, spans: list[Span]) -> list[Future[Likelihood]]:
        for span in spans:
            self._require_embeddings(span.tokens)
        adapted = [span._replace(adapter=self._adapter) for span in spans] if self._adapter else spans
        futures: list[Future[Likelihood]] = self._engine.score(adapted)
        return futures

    def _require_embeddings(self, tokens: Sequence[int]) -> None:
        """On a GPU, a token past the last embedding would break the device for the whole process."""
        token = max(tokens, default=0)
        if self._vocabulary and token >= self._vocabulary:
            raise InputError(
                f"The tokenizer makes {self._tokenizer.decode([token])!r} token {token}, and the model has "
                f"embeddings for only {self._vocabulary} tokens. Use the tokenizer that it was trained with. "
                "If tokens were added, save the resized embeddings too."
            )


def _total(logprobs: list[float]) -> float:
    if not math.isfinite(total := sum(logprobs, 0.0)):
        raise FloatingPointError(NOT_FINITE)
    return total
