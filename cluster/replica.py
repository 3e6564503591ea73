"""One copy of a model: it takes prompts as text and gives samples as text, on either engine."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ..schemas.errors import InputError
from ..schemas.generation import Checkpoint, Draw, Engine, Placement, Prompt, Request, Sample, Sampling, Setup
from ..storage import checkpoints
from . import stopping

_WINDOW_FIELDS = ("max_position_embeddings", "max_seq_len", "seq_length", "max_sequence_length")
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


class Replica:
    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        # Ray sets one thread, and torch reads that as it is imported, so the imports come after.
        threads = min(placement.threads, len(os.sched_getaffinity(0)))
        os.environ.update(_QUIET, OMP_NUM_THREADS=str(threads))
        from transformers import AutoConfig

        from .tokenizer import Tokenizer

        self._checkpoint, self._placement = checkpoint, replace(placement, threads=threads)
        folder = checkpoints.fetch(checkpoint, weights=False)
        with self._loading():
            self._config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
            self._tokenizer = Tokenizer(folder, self._config)
        windows = (getattr(self._config, name, None) for name in _WINDOW_FIELDS)
        self._window: int = next(filter(None, windows), 1 << 30)

    def settle(self, asked: Setup) -> Setup:
        from .engines import choice

        chat = self._tokenizer.is_chat if asked.chat is None else asked.chat
        return replace(choice.settle(asked, self._config, self._placement), chat=chat)

    def load(self, setup: Setup, prompts: list[Prompt], sampling: Sampling) -> tuple[int, dict[str, Any]]:
        """Check the prompts, then load the weights. Return the capacity, and facts for the run's record."""
        from .engines import choice

        lengths = {prompt.name: len(self._tokenizer.encode(prompt)) for prompt in prompts}
        if long := [name for name, length in lengths.items() if length >= self._window]:
            raise InputError(
                f"The prompt of {long[0]} has {lengths[long[0]]} tokens, which leaves no room in the "
                "model's window "
                f"of {self._window} ({len(long)} of {len(lengths)} prompts are too long). "
                f"Shorten it, use fewer --shots, or choose other problems with --tasks."
            )
        longest = min(self._window, max(lengths.values()) + sampling.max_new_tokens)
        start = choice.starter(setup, self._placement)
        folder = checkpoints.fetch(self._checkpoint, weights=True)
        with self._loading():
            self._engine: Engine = start(folder, longest)
        self.capacity = self._engine.capacity
        return self.capacity, choice.facts(setup, self._placement)

    def submit(self, draw: Draw) -> Future[Sample]:
        prompt, tokens = draw.prompt, self._tokenizer.encode(draw.prompt)
        room = min(draw.sampling.max_new_tokens, self._window - len(tokens))
        request = Request(
            tokens,
            draw.seed,
            replace(draw.sampling, max_new_tokens=room),
            self._tokenizer.end_tokens(prompt),
            partial(self._tokenizer.has_ended, prompt),
            stopping.hints(prompt),
        )
        sample: Future[Sample] = Future()
        self._engine.submit(request).add_done_callback(partial(self._finish, prompt, sample))
        return sample

    def close(self) -> None:
        self._engine.close()

    def _finish(self, prompt: Prompt, sample: Future[Sample], tokens: Future[list[int]]) -> None:
        try:
            text, ended = self._tokenizer.answer(prompt, tokens.result())
            sample.set_result(Sample(text, len(tokens.result()), truncated=not ended))
        except Exception as error:
            sample.set_exception(error)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        from safetensors import SafetensorError

        try:
            yield
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            cause = " ".join(str(error).strip().splitlines()[:2])
            raise InputError(f"Cannot load the model {self._checkpoint.source}: {cause:.400}") from None
