"""Turns a request's text into an engine's tokens, and the engine's output into the response."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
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
from .futures import when_all
from .input_processor import InputProcessor


class RequestHandler:
    """Serves one checkpoint: the engine's base model, or one of its adapters."""

    def __init__(
        self, engine: Any, input_processor: InputProcessor, adapter: str, vocab_size: int | None
    ) -> None:
        self._engine = engine
        self._input_processor = input_processor
        self._tokenizer = input_processor.tokenizer
        self._adapter = adapter
        self._vocab_size = vocab_size

    def submit(self, request: Request) -> Future[Any]:
        """A `SampleRequest` gets a `Sample`, and every other request an `Answer`."""
        if isinstance(request, SampleRequest):
            return self._sample(request)
        if isinstance(request, MemorizationRequest):
            return self._memorization(request)
        if isinstance(request, EmbeddingRequest):
            return when_all([self._engine.submit(request.text)], lambda answers: answers[0])
        if isinstance(request, PerplexityRequest):
            return self._perplexity(request)
        return self._question(request)

    def _sample(self, request: SampleRequest) -> Future[Sample]:
        prompt = request.prompt
        prompt_tokens = self._tokenizer.encode(prompt)
        self._require_embeddings(prompt_tokens)
        max_new_tokens = min(
            request.sampling.max_new_tokens, self._input_processor.window - len(prompt_tokens)
        )
        token_request = TokenRequest(
            prompt=prompt_tokens,
            seed=request.seed,
            sampling=replace(request.sampling, max_new_tokens=max_new_tokens),
            end_tokens=self._tokenizer.end_tokens(prompt),
            has_ended=partial(self._tokenizer.has_ended, prompt),
            stop_hints=stopping.hints(prompt),
            adapter=self._adapter,
        )

        def to_sample(outputs: list[list[int]]) -> Sample:
            [new_tokens] = outputs
            text, has_ended = self._tokenizer.answer(prompt, new_tokens)
            return Sample(text, len(new_tokens), truncated=not has_ended)

        return when_all([self._engine.submit(token_request)], to_sample)

    def _question(self, question: Question) -> Future[Answer]:
        fitted = self._input_processor.fit(question)
        make_answer = partial(Answer, dropped_shots=fitted.dropped_shots, lost_bytes=fitted.lost_bytes)

        def from_likelihoods(likelihoods: list[Likelihood]) -> Answer:
            return make_answer(
                loglikelihoods=[_finite_sum(likelihood.logprobs) for likelihood in likelihoods],
                greedy=[likelihood.greedy for likelihood in likelihoods],
                tokens=sum(len(likelihood.logprobs) for likelihood in likelihoods),
            )

        def from_sample(samples: list[Sample]) -> Answer:
            [sample] = samples
            return make_answer([], [], sample.tokens, text=sample.text, truncated=sample.truncated)

        if fitted.spans:
            return when_all(self._loglikelihood(fitted.spans), from_likelihoods)
        request = SampleRequest(fitted.prompt, _greedy(question.max_new_tokens), seed=0)
        return when_all([self._sample(request)], from_sample)

    def _perplexity(self, request: PerplexityRequest) -> Future[Answer]:
        spans, unscored_bytes = self._input_processor.spans(request)

        def to_answer(likelihoods: list[Likelihood]) -> Answer:
            logprobs = [logprob for likelihood in likelihoods for logprob in likelihood.logprobs]
            return Answer(
                loglikelihoods=[_finite_sum(logprobs)],
                greedy=[],
                tokens=len(logprobs),
                squares=math.hypot(*logprobs) ** 2,
                lost_bytes=unscored_bytes,
                total=sum(likelihood.el2n for likelihood in likelihoods),
            )

        return when_all(self._loglikelihood(spans), to_answer)

    def _memorization(self, request: MemorizationRequest) -> Future[Answer]:
        """Show the model a text's first tokens, and count how many of the next ones it reproduces."""
        tokens, _ = self._tokenizer.document(request.text, bos=True)
        prompt_length = 1 + request.prefix  # with the start token
        prompt_tokens = tokens[:prompt_length]
        expected = tokens[prompt_length : prompt_length + request.prefix]
        self._require_embeddings(prompt_tokens)
        if not expected:
            return when_all([], lambda _: Answer([], [], tokens=0, total=0))
        token_request = TokenRequest(
            prompt=tuple(prompt_tokens),
            seed=0,
            sampling=_greedy(len(expected)),
            end_tokens=self._tokenizer.end_tokens(Prompt("")),
            has_ended=lambda _: False,
            stop_hints=(),
            adapter=self._adapter,
        )

        def to_answer(outputs: list[list[int]]) -> Answer:
            [new_tokens] = outputs
            matches = [token for token, wanted in zip(new_tokens, expected, strict=False) if token == wanted]
            return Answer([], [], tokens=len(expected), total=len(matches))

        return when_all([self._engine.submit(token_request)], to_answer)

    def _loglikelihood(self, spans: list[Span]) -> list[Future[Likelihood]]:
        for span in spans:
            self._require_embeddings(span.tokens)
        if self._adapter:
            spans = [span._replace(adapter=self._adapter) for span in spans]
        futures: list[Future[Likelihood]] = self._engine.loglikelihood(spans)
        return futures

    def _require_embeddings(self, tokens: Sequence[int]) -> None:
        """On a GPU, a token past the last embedding would break the device for the whole process."""
        token = max(tokens, default=0)
        if self._vocab_size and token >= self._vocab_size:
            raise InputError(
                f"The tokenizer makes {self._tokenizer.decode([token])!r} token {token}, and the model has "
                f"embeddings for only {self._vocab_size} tokens. Use the tokenizer that it was trained with. "
                "If tokens were added, save the resized embeddings too."
            )


def _greedy(max_new_tokens: int) -> Sampling:
    return Sampling(temperature=0.0, top_p=1.0, max_new_tokens=max_new_tokens)


def _finite_sum(logprobs: list[float]) -> float:
    total = sum(logprobs, 0.0)
    if not math.isfinite(total):
        raise FloatingPointError(NOT_FINITE)
    return total
