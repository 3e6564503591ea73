"""vLLM's async engine, on an event loop of its own."""

import asyncio
import os
import threading
from concurrent.futures import Future
from itertools import count
from typing import Any

from ...schemas.generation import Placement, Request, Setup

_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_MAX_STOP_STRINGS": "64"}
# By default vLLM's CPU build compiles the model and takes most of the machine's memory for its cache. It
# crashes when it splits the prompt of a seeded request over two steps.
_ON_CPU = {"enforce_eager": True, "kv_cache_memory_bytes": 4 << 30, "enable_chunked_prefill": False}


def engine_arguments(folder: str, setup: Setup, placement: Placement, longest: int) -> dict[str, Any]:
    os.environ.update(_ENVIRONMENT)
    from vllm.platforms import current_platform

    return {
        "model": folder,
        "dtype": setup.dtype,
        "max_model_len": longest,
        "generation_config": "vllm",  # or the checkpoint's top_k and penalties would apply
        "enable_prefix_caching": True,  # a prompt's n samples share its prefill
        "tensor_parallel_size": max(1, placement.gpus),
        "distributed_executor_backend": "mp" if placement.gpus > 1 else "uni",
        "disable_log_stats": True,
        **(_ON_CPU if current_platform.is_cpu() else {}),
        **setup.engine_args,
    }


class VllmEngine:
    def __init__(self, folder: str, setup: Setup, placement: Placement, longest: int) -> None:
        arguments = engine_arguments(folder, setup, placement, longest)
        self._numbers = count()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._engine = asyncio.run_coroutine_threadsafe(_start(arguments), self._loop).result()
        # Twice a batch, so that the scheduler never waits for the driver.
        self.capacity = 2 * int(self._engine.vllm_config.scheduler_config.max_num_seqs)

    def submit(self, request: Request) -> Future[list[int]]:
        return asyncio.run_coroutine_threadsafe(self._generate(request), self._loop)

    def close(self) -> None:
        self._engine.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _generate(self, request: Request) -> list[int]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        sampling, tokens = request.sampling, list[int]()
        while True:
            parameters = SamplingParams(
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_tokens=sampling.max_new_tokens - len(tokens),
                seed=request.seed + len(tokens),
                stop=list(request.stop_hints),
                stop_token_ids=list(request.end_tokens),
                detokenize=bool(request.stop_hints),
                output_kind=RequestOutputKind.FINAL_ONLY,
            )
            prompt = {"prompt_token_ids": [*request.prompt, *tokens]}
            async for reply in self._engine.generate(prompt, parameters, str(next(self._numbers))):
                output = reply.outputs[0]
            if output.finish_reason not in ("stop", "length"):
                raise RuntimeError(f"vLLM ended a request with {output.finish_reason!r}")
            tokens += output.token_ids
            # A hint can also match inside a string or a bracket, and then the sample goes on.
            stopped_at_hint = isinstance(output.stop_reason, str) and tokens[-1] not in request.end_tokens
            if not stopped_at_hint or len(tokens) >= sampling.max_new_tokens or request.has_ended(tokens):
                return tokens


async def _start(arguments: dict[str, Any]) -> Any:
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.v1.engine.async_llm import AsyncLLM

    try:
        return AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))
    except RuntimeError as error:  # the cause is only in what its core process printed
        log = os.path.realpath("/proc/self/fd/1")
        raise RuntimeError(
            f"vLLM did not start ({error}). Its log is {log} on {os.uname().nodename}."
        ) from None
