"""Fits questions and documents into a model's window."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from safetensors import SafetensorError
from transformers import AutoConfig

from ...schemas.errors import InputError
from ...schemas.generation import Checkpoint, Prompt, SampleRequest, Span
from ...schemas.requests import EmbeddingRequest, MemorizationRequest, PerplexityRequest, Question, Request
from ...storage import checkpoints
from .tokenizer import Tokenizer

_WINDOW_FIELDS = ("max_position_embeddings", "max_seq_len", "seq_length", "max_sequence_length")
_UNLIMITED_WINDOW = 1 << 30  # for a model that names none, such as Mamba
_SPECIAL_TOKEN_MARGIN = 2  # tokens that a text may get beyond one per byte, such as BOS


class Fitted(NamedTuple):
    """A question, cut down to fit the window."""

    prompt: Prompt
    spans: list[Span]  # one per continuation
    length: int  # the tokens that the model runs before it answers
    dropped_shots: int
    lost_bytes: int  # cut from the start of the passage


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Turn the errors of loading a model's files into an `InputError` that names the model."""
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, ImportError, SafetensorError) as error:
        cause = " ".join(str(error).strip().splitlines()[:2])
        if "trust_remote_code" in str(error):
            cause = "it comes with Python code of its own. If you trust that code, pass --trust-remote-code."
        raise InputError(f"Cannot load the model {model}: {cause:.400}") from None


def window_of(config: Any) -> int:
    """Return the most tokens that the model can see at once."""
    for name in _WINDOW_FIELDS:
        window: int | None = getattr(config, name, None)
        if window:
            return window
    return _UNLIMITED_WINDOW


class InputProcessor:
    """A model's config, tokenizer and window. It needs no weights."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        base = checkpoint.base or checkpoint
        base_folder = checkpoints.fetch(base, weights=False)
        tokenizer_folder = base_folder
        if checkpoint.base:  # prefer an adapter's tokenizer, since fine-tuning often adds a chat template
            adapter_folder = checkpoints.fetch(checkpoint, weights=False)
            if os.path.exists(f"{adapter_folder}/tokenizer_config.json"):
                tokenizer_folder = adapter_folder
        with loading(checkpoint.source):
            self.config = AutoConfig.from_pretrained(base_folder, trust_remote_code=base.trust_remote_code)
            trust_remote_code = base.trust_remote_code or checkpoint.trust_remote_code
            self.tokenizer = Tokenizer(tokenizer_folder, self.config.get_text_config(), trust_remote_code)
        self.window = window_of(self.config.get_text_config())
        # A long document arrives once for every part of it.
        self._tokenize_document = lru_cache(maxsize=1)(self.tokenizer.document)

    def length(self, request: Request) -> int:
        """Return an upper bound on the tokens that the request needs. Raise if it cannot fit."""
        if isinstance(request, PerplexityRequest):
            return request.windows.size
        if isinstance(request, EmbeddingRequest):
            return self.window
        if isinstance(request, MemorizationRequest):
            return self._memorization_length(request)
        if isinstance(request, SampleRequest):
            return self._sample_length(request)
        return self._question_length(request)

    def fit(self, question: Question) -> Fitted:
        """Drop whole shots, then the start of the passage. The answer gets up to half of the window."""
        max_length = self.window - min(question.max_new_tokens, self.window // 2)
        fitted = self._truncate(question, 0)
        if fitted.length <= max_length:
            return fitted

        def fits(cuts: int) -> bool:
            return self._truncate(question, cuts).length <= max_length

        max_cuts = len(question.shots) + len(question.passage)
        fewest_cuts = bisect_left(range(max_cuts), True, key=fits)
        fitted = self._truncate(question, fewest_cuts)
        min_new_tokens = 1 if question.max_new_tokens else 0
        if fitted.length + min_new_tokens > self.window:
            raise self._too_long(question.name, fitted.length, "That is without any shots. Shorten it")
        return fitted

    def spans(self, request: PerplexityRequest) -> tuple[list[Span], int]:
        """Return the windows of the request's part of a document, and the bytes that no window scores.

        Every token after the first is scored once, and the last window reaches as far back as it can.
        """
        windows = request.windows
        tokens, unscored_bytes = self._tokenize_document(request.text, windows.bos)
        # Window i scores tokens[starts[i]:ends[i]].
        starts = [1, *range(windows.size + 1, len(tokens), windows.stride)] if len(tokens) > 1 else []
        ends = [*starts[1:], len(tokens)]
        first_window = len(starts) * request.part // request.parts
        end_window = len(starts) * (request.part + 1) // request.parts
        spans = []
        for index in range(first_window, end_window):
            context_start = max(0, ends[index] - 1 - windows.size)
            window_tokens = tuple(tokens[context_start : ends[index]])
            spans.append(Span(window_tokens, starts[index] - context_start, windows.el2n))
        return spans, unscored_bytes if request.part == 0 else 0

    def _memorization_length(self, request: MemorizationRequest) -> int:
        length = 1 + 2 * request.prefix  # the start token, the prefix and as many new tokens
        if length > self.window:
            raise InputError(f"--prefix {request.prefix} needs more than the model's window of {self.window}")
        return length

    def _sample_length(self, request: SampleRequest) -> int:
        length = len(self.tokenizer.encode(request.prompt))
        if length >= self.window:
            raise self._too_long(
                request.prompt.name, length, "Shorten it, use fewer --shots, or choose --tasks"
            )
        return min(self.window, length + request.sampling.max_new_tokens)

    def _question_length(self, question: Question) -> int:
        if question.continuations and not question.chat:
            # No token is shorter than a byte, and that bound saves tokenizing most questions twice.
            prompt_bytes = len(question.prompt().text.encode())
            continuation_bytes = max(len(text.encode()) for text in question.continuations)
            bound = prompt_bytes + continuation_bytes + _SPECIAL_TOKEN_MARGIN
            if bound <= self.window:
                return bound
        return min(self.window, self.fit(question).length + question.max_new_tokens)

    def _truncate(self, question: Question, cuts: int) -> Fitted:
        """A cut drops one shot or, once no shot is left, the first character of the passage."""
        dropped_shots = min(cuts, len(question.shots))
        dropped_characters = cuts - dropped_shots
        prompt = question.prompt(dropped_shots, dropped_characters)
        if question.continuations:
            spans = self.tokenizer.spans(prompt, question.continuations)
            length = max(len(span.tokens) - 1 for span in spans)
        else:
            spans = []
            length = len(self.tokenizer.encode(prompt))
        lost_bytes = len(question.passage[:dropped_characters].encode())
        return Fitted(prompt, spans, length, dropped_shots, lost_bytes)

    def _too_long(self, name: str, length: int, fix: str) -> InputError:
        return InputError(
            f"The prompt of {name} has {length} tokens, which leaves no room in the model's window of "
            f"{self.window}. {fix}."
        )
