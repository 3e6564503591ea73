"""One copy of a model, with any of its adapters: it takes requests as text and answers them."""

import gc
import os
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...schemas.errors import InputError, RunError
from ...schemas.generation import Checkpoint, EngineRequirements, Placement, Setup
from ...schemas.requests import EmbeddingRequest, Request
from ...storage import checkpoints
from .gpu_lock import gpu_lock

_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_CACHED_CHECKPOINTS = 4  # adapters whose tokenizers stay loaded


class Replica:
    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        # Ray sets OMP_NUM_THREADS to 1 and torch reads it on import, so this module imports torch late.
        threads = min(placement.threads, len(os.sched_getaffinity(0)))
        os.environ.update(_ENVIRONMENT, OMP_NUM_THREADS=str(threads))
        gc.disable()  # until the model is loaded: collecting takes a fifth of the time of these imports
        from .input_processor import InputProcessor

        self._base = checkpoint
        self._placement = replace(placement, threads=threads)
        self._input_processor = lru_cache(maxsize=_CACHED_CHECKPOINTS)(InputProcessor)
        self._handler = lru_cache(maxsize=_CACHED_CHECKPOINTS)(self._create_handler)
        self._engine: Any = None
        self._merged_adapter: Checkpoint | None = None  # one that is part of the engine's weights
        self._gpu_lock_polls = 0

    def resolve_setup(self, checkpoint: Checkpoint, requested: Setup) -> Setup:
        """Resolve every `auto` and `None` of the set-up, for this model on this node."""
        from .engines import choice
        from .input_processor import loading

        input_processor = self._input_processor(checkpoint)
        with loading(self._base.source):
            setup = choice.resolve_setup(requested, self._base, input_processor.config, self._placement)
        chat = input_processor.tokenizer.is_chat if requested.chat is None else requested.chat
        return replace(setup, chat=chat, window=input_processor.window)

    def measure(
        self, checkpoint: Checkpoint, setup: Setup, examples: Sequence[Request]
    ) -> tuple[EngineRequirements, int]:
        """Check example requests before any weights load. Return what they need, and the GPUs per replica."""
        from .engines import choice
        from .input_processor import loading

        input_processor = self._input_processor(checkpoint)
        longest = max(input_processor.length(request) for request in examples)
        requirements = EngineRequirements(longest, embeds=isinstance(examples[0], EmbeddingRequest))
        with loading(checkpoint.source):
            if checkpoint.base:
                requirements = self._with_adapter(requirements, checkpoint, setup)
            return requirements, choice.gpus_needed(
                setup, self._base, input_processor.config, self._placement
            )

    def load(self, setup: Setup, requirements: EngineRequirements) -> tuple[int, dict[str, Any]]:
        """Start the engine. Return its capacity, and the device and library versions for the run's record."""
        from .engines import choice, weights
        from .input_processor import loading

        start_engine = choice.engine_factory(
            setup, self._placement, requirements, self._base.trust_remote_code
        )
        shares_gpu = 0 < self._placement.gpus < 1
        with loading((requirements.sole_adapter or self._base).source):
            folder = self._fetch_weights(setup, requirements.sole_adapter)
            lock = gpu_lock(on_wait=self._count_lock_poll) if shares_gpu else nullcontext()
            with lock, weights.naming_damaged_file(folder):
                self._engine = start_engine(folder)
        gc.freeze()
        gc.enable()
        self.capacity: int = self._engine.capacity
        return self.capacity, choice.describe_runtime(setup, self._placement)

    @property
    def progress(self) -> int:
        """A number that grows while the engine works or waits for its GPU, and stands still if it hangs."""
        engine_progress = self._engine.progress if self._engine else 0
        return self._gpu_lock_polls + engine_progress

    def submit(self, checkpoint_and_request: tuple[Checkpoint, Request]) -> Future[Any]:
        checkpoint, request = checkpoint_and_request
        future: Future[Any] = self._handler(checkpoint).submit(request)
        return future

    def close(self) -> None:
        self._engine.close()

    def _count_lock_poll(self) -> None:
        self._gpu_lock_polls += 1

    def _fetch_weights(self, setup: Setup, sole_adapter: Checkpoint | None) -> str:
        """Return the folder that the engine loads: the base's, or one with the sole adapter merged in."""
        from .engines import weights

        # Nothing merges into quantized weights. There the transformers engine applies the adapter for good.
        if not sole_adapter or weights.is_quantized(self._input_processor(sole_adapter).config):
            return checkpoints.fetch(self._base, weights=True)
        from .engines.adapter_merging import merged_folder

        self._merged_adapter = sole_adapter
        return merged_folder(sole_adapter, setup.dtype)

    def _with_adapter(
        self, requirements: EngineRequirements, checkpoint: Checkpoint, setup: Setup
    ) -> EngineRequirements:
        from .engines import adapters, weights

        adapter = adapters.Adapter(checkpoint)
        config = self._input_processor(checkpoint).config
        if adapter.can_be_switched(config, setup):
            return replace(requirements, rank=checkpoint.rank, targets=adapter.targets)
        if setup.engine == "vllm" and weights.is_quantized(config):
            raise InputError(
                f"vLLM can run the adapter {checkpoint.source} only merged into its base, and that base is "
                "quantized. Use the base that is not quantized, or pass --engine transformers."
            )
        return replace(requirements, sole_adapter=checkpoint)

    def _create_handler(self, checkpoint: Checkpoint) -> Any:
        from .request_handler import RequestHandler

        merged = self._merged_adapter
        if merged and checkpoint.identity != merged.identity:
            raise RunError(f"A request for {checkpoint.source} reached a replica of {merged.source}")
        adapter_folder = ""
        if checkpoint.base and not merged:
            adapter_folder = checkpoints.fetch(checkpoint, weights=True)
        input_processor = self._input_processor(checkpoint)
        return RequestHandler(self._engine, input_processor, adapter_folder, self._vocab_size(checkpoint))

    def _vocab_size(self, checkpoint: Checkpoint) -> int | None:
        """Return how many tokens have an embedding, if the config says."""
        from .engines.adapters import Adapter

        size: int | None = getattr(
            self._input_processor(checkpoint).config.get_text_config(), "vocab_size", None
        )
        if size and checkpoint.base:  # the adapter may have added tokens
            return max(size, Adapter(checkpoint).saved_rows)
        return size
