"""One copy of a model, with any of its adapters: it takes tasks as text and answers them."""

import gc
import os
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..schemas.generation import Checkpoint, Needs, Placement, Setup
from ..schemas.questions import Task
from ..storage import checkpoints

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

        self._checkpoint, self._placement = checkpoint, replace(placement, threads=threads)
        self._framing = lru_cache(maxsize=4)(Framing)
        self._answering = lru_cache(maxsize=4)(self._answering_as)

    def settle(self, checkpoint: Checkpoint, asked: Setup) -> Setup:
        from .engines import choice

        framing = self._framing(checkpoint)
        setup = choice.settle(asked, framing.config, self._placement)
        chat = framing.tokenizer.is_chat if asked.chat is None else asked.chat
        return replace(setup, chat=chat, window=framing.window)

    def measure(self, checkpoint: Checkpoint, setup: Setup, examples: Sequence[Task]) -> tuple[int, int]:
        """Check the examples, before any weights load. Return the longest, and the GPUs that those need."""
        from .engines import choice

        framing = self._framing(checkpoint)
        return max(map(framing.length, examples)), choice.gpus_needed(setup, framing.config, self._placement)

    def load(self, setup: Setup, needs: Needs) -> tuple[int, dict[str, Any]]:
        """Return the capacity, and facts for the run's record."""
        from .engines import choice
        from .framing import loading

        start = choice.starter(setup, self._placement, needs)
        folder = checkpoints.fetch(self._checkpoint, weights=True)
        with loading(self._checkpoint.source):
            self._engine = start(folder)
        gc.freeze()
        gc.enable()
        self.capacity: int = self._engine.capacity
        return self.capacity, choice.facts(setup, self._placement)

    @property
    def progress(self) -> int:
        """A number that grows with each step of the engine, and so stands still if the engine hangs."""
        return int(getattr(getattr(self, "_engine", None), "progress", 0))

    def submit(self, given: tuple[Checkpoint, Task]) -> Future[Any]:
        future: Future[Any] = self._answering(given[0]).submit(given[1])
        return future

    def close(self) -> None:
        self._engine.close()

    def _answering_as(self, checkpoint: Checkpoint) -> Any:
        from .answering import Answering

        adapter = checkpoints.fetch(checkpoint, weights=True) if checkpoint.base else ""
        return Answering(self._engine, self._framing(checkpoint), adapter)
