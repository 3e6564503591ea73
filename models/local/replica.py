"""One copy of a model, with any of its adapters: it takes tasks as text and answers them."""

import gc
import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...schemas.errors import InputError, RunError
from ...schemas.generation import Checkpoint, Needs, Placement, Setup
from ...schemas.requests import EmbeddingRequest, Request
from ...storage import checkpoints
from .gpu_turns import gpu_turn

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
        gc.disable()  # until the model is loaded: collecting takes a fifth of the time of these imports
        from .framing import Framing

        self._base, self._placement = checkpoint, replace(placement, threads=threads)
        self._framing = lru_cache(maxsize=4)(Framing)
        self._answering = lru_cache(maxsize=4)(self._answering_as)
        self._engine: Any = None
        self._merged: Checkpoint | None = None  # the adapter that is part of the engine's weights
        self._waits = 0

    def settle(self, checkpoint: Checkpoint, asked: Setup) -> Setup:
        from .engines import choice
        from .framing import loading

        framing = self._framing(checkpoint)
        with loading(self._base.source):
            setup = choice.settle(asked, self._base, framing.config, self._placement)
        chat = framing.tokenizer.is_chat if asked.chat is None else asked.chat
        return replace(setup, chat=chat, window=framing.window)

    def measure(self, checkpoint: Checkpoint, setup: Setup, examples: Sequence[Request]) -> tuple[Needs, int]:
        """Check the examples, before any weights load. Return what they need, and how many GPUs."""
        from .engines import choice
        from .framing import loading

        framing = self._framing(checkpoint)
        needs = Needs(max(map(framing.length, examples)), embeds=isinstance(examples[0], EmbeddingRequest))
        with loading(checkpoint.source):
            if checkpoint.base:
                needs = self._with_adapter(needs, checkpoint, setup)
            return needs, choice.gpus_needed(setup, self._base, framing.config, self._placement)

    def load(self, setup: Setup, needs: Needs) -> tuple[int, dict[str, Any]]:
        """Return the capacity, and facts for the run's record."""
        from .engines import choice, weights
        from .framing import loading

        start = choice.starter(setup, self._placement, needs, self._base.trust_remote_code)
        is_shared = 0 < self._placement.gpus < 1
        with loading((needs.sole_adapter or self._base).source):
            # Quantized weights take no merge. On transformers the adapter goes on, and is never taken off.
            if needs.sole_adapter and not weights.is_quantized(self._framing(needs.sole_adapter).config):
                from .engines.adapters import merged_folder

                self._merged = needs.sole_adapter
                folder = merged_folder(needs.sole_adapter, setup.dtype)
            else:
                folder = checkpoints.fetch(self._base, weights=True)
            with (
                gpu_turn(self._count_wait) if is_shared else nullcontext(),
                weights.naming_damaged_file(folder),
            ):
                self._engine = start(folder)
        gc.freeze()
        gc.enable()
        self.capacity: int = self._engine.capacity
        return self.capacity, choice.facts(setup, self._placement)

    @property
    def progress(self) -> int:
        """A number that grows while the engine works or waits its turn, and stands still if it hangs."""
        return self._waits + (self._engine.progress if self._engine else 0)

    def submit(self, given: tuple[Checkpoint, Request]) -> Future[Any]:
        future: Future[Any] = self._answering(given[0]).submit(given[1])
        return future

    def close(self) -> None:
        self._engine.close()

    def _count_wait(self) -> None:
        self._waits += 1

    def _with_adapter(self, needs: Needs, checkpoint: Checkpoint, setup: Setup) -> Needs:
        from .engines import adapters, weights

        adapter, config = adapters.Adapter(checkpoint), self._framing(checkpoint).config
        if adapter.can_be_switched(config, setup):
            return replace(needs, rank=checkpoint.rank, targets=adapter.targets)
        if setup.engine == "vllm" and weights.is_quantized(config):
            raise InputError(
                f"vLLM can run the adapter {checkpoint.source} only merged into its base, and that base is "
                "quantized. Use the base that is not quantized, or pass --engine transformers."
            )
        return replace(needs, sole_adapter=checkpoint)

    def _answering_as(self, checkpoint: Checkpoint) -> Any:
        from .answering import Answering

        if self._merged and checkpoint.identity != self._merged.identity:
            raise RunError(f"A task for {checkpoint.source} reached a replica of {self._merged.source}")
        adapter = checkpoints.fetch(checkpoint, weights=True) if checkpoint.base and not self._merged else ""
        return Answering(self._engine, self._framing(checkpoint), adapter, self._vocabulary(checkpoint))

    def _vocabulary(self, checkpoint: Checkpoint) -> int | None:
        """Return how many tokens have an embedding, if the config says."""
        from .engines.adapters import Adapter

        size: int | None = getattr(self._framing(checkpoint).config.get_text_config(), "vocab_size", None)
        return max(size, Adapter(checkpoint).saved_rows) if size and checkpoint.base else size
