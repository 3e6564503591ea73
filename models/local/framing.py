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


class Fitted(NamedTuple):
    prompt: Prompt
    spans: list[Span]
    length: int  # the tokens that the model runs before it answers
    dropped_shots: int
    lost_bytes: int


@contextmanager
def loading(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, ImportError, SafetensorError) as error:
        cause = " ".join(str(error).strip().splitlines()[:2])
        if "trust_remote_code" in str(error):
            cause = "it comes with Python code of its own. If you trust that code, pass --trust-remote-code."
        raise InputError(f"Cannot load the model {model}: {cause:.400}") from None


def window_of(config: Any) -> int:
    return next(filter(None, (getattr(config, name, None) for name in _WINDOW_FIELDS)), 1 << 30)


class Framing:
    """All of a model but its weights."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        base = checkpoint.base or checkpoint
        folder = tokenizer_folder = checkpoints.fetch(base, weights=False)
        if checkpoint.base:  # fine-tuning often adds a chat template
            adapter = checkpoints.fetch(checkpoint, weights=False)
            tokenizer_folder = adapter if os.path.exists(f"{adapter}/tokenizer_config.json") else folder
        with loading(checkpoint.source):
            self.config = AutoConfig.from_pretrained(folder, trust_remote_code=base.trust_remote_code)
            runs_code = base.trust_remote_code or checkpoint.trust_remote_code
            self.tokenizer = Tokenizer(tokenizer_folder, self.config.get_text_config(), runs_code)
        self.window = window_of(self.config.get_text_config())
        self._document = lru_cache(maxsize=1)(self.tokenizer.document)  # a long one comes once for each part

    def length(self, task: Request) -> int:
        """Return a bound on the tokens that the task needs. One that cannot fit is an error."""
        if isinstance(task, PerplexityRequest):
            return task.windows.size
        if isinstance(task, (MemorizationRequest, EmbeddingRequest)):
            if isinstance(task, MemorizationRequest) and 2 * task.prefix >= self.window:
                raise InputError(
                    f"--prefix {task.prefix} needs more than the model's window of {self.window}"
                )
            return 2 * task.prefix + 1 if isinstance(task, MemorizationRequest) else self.window
        if isinstance(task, SampleRequest):
            length, new = len(self.tokenizer.encode(task.prompt)), task.sampling.max_new_tokens
            if length >= self.window:
                raise self._too_long(
                    task.prompt.name, length, "Shorten it, use fewer --shots, or choose --tasks"
                )
            return min(self.window, length + new)
        if task.continuations and not task.chat:
            # No token is shorter than a byte, which spares tokenizing most questions twice.
            bound = len(task.prompt().text.encode()) + max(len(text.encode()) for text in task.continuations)
            if bound + 2 <= self.window:
                return bound + 2
        return min(self.window, self.fit(task).length + task.max_new_tokens)

    def fit(self, question: Question) -> Fitted:
        """Drop whole shots, then the start of the passage. An answer keeps up to half of the window."""
        room = self.window - min(question.max_new_tokens, self.window // 2)
        shots = len(question.shots)

        def losing(amount: int) -> Fitted:
            dropped, cut = min(amount, shots), max(0, amount - shots)
            prompt = question.prompt(dropped, cut)
            spans = self.tokenizer.spans(prompt, question.continuations) if question.continuations else []
            length = (
                max(len(span.tokens) - 1 for span in spans) if spans else len(self.tokenizer.encode(prompt))
            )
            return Fitted(prompt, spans, length, dropped, len(question.passage[:cut].encode()))

        fitted = losing(0)
        if fitted.length > room:
            most = shots + len(question.passage)
            fitted = losing(bisect_left(range(most), True, key=lambda amount: losing(amount).length <= room))
            if fitted.length + bool(question.max_new_tokens) > self.window:
                raise self._too_long(question.name, fitted.length, "That is without any shots. Shorten it")
        return fitted

    def spans(self, excerpt: PerplexityRequest) -> tuple[list[Span], int]:
        """Every token after the first is scored once, and the last window reaches as far back as it can."""
        size, stride = excerpt.windows.size, excerpt.windows.stride
        tokens, unscored = self._document(excerpt.text, excerpt.windows.bos)
        starts = [1, *range(size + 1, len(tokens), stride)] if len(tokens) > 1 else []
        ends = [*starts[1:], len(tokens)]
        own = range(*(len(starts) * part // excerpt.parts for part in (excerpt.part, excerpt.part + 1)))
        firsts = {at: max(0, ends[at] - 1 - size) for at in own}
        spans = [
            Span(tuple(tokens[first : ends[at]]), starts[at] - first, excerpt.windows.el2n)
            for at, first in firsts.items()
        ]
        return spans, 0 if excerpt.part else unscored

    def _too_long(self, name: str, length: int, fix: str) -> InputError:
        return InputError(
            f"The prompt of {name} has {length} tokens, which leaves no room in the model's window of "
            f"{self.window}. {fix}."
        )
