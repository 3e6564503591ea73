"""vLLM's async engine, on an event loop of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import count
from typing import Any

from ...schemas.errors import WorkerLost
from ...schemas.generation import Likelihood, Needs, Placement, Request, Setup, Span
from ..futures import when_all

_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_MAX_STOP_STRINGS": "64",
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1",  # see max_model_len
}
_MOST_NEXT_TOKENS = 128  # that vLLM scores in one request
# By default vLLM's CPU build compiles the model and takes most of the machine's memory for its cache.
_ON_CPU = {
    "enforce_eager": True,
    "kv_cache_memory_bytes": 4 << 30,
    "block_size": 32,  # prefixes are shared in whole blocks, which are 128 tokens by default
    "enable_chunked_prefill": False,  # it crashes on a seeded prompt that is split over two steps
}


def engine_arguments(folder: str, setup: Setup, placement: Placement, needs: Needs) -> dict[str, Any]:
    os.environ.update(_ENVIRONMENT)
    from vllm.platforms import current_platform

    return {
        "model": folder,
        "dtype": setup.dtype,
        "max_model_len": needs.longest + 1,  # vLLM samples after a scored window, and that token is never run
        "generation_config": "vllm",  # or the checkpoint's top_k and penalties would apply
        "enable_prefix_caching": True,  # a prompt's n samples share its prefill
        "tensor_parallel_size": max(1, int(placement.gpus)),
        "distributed_executor_backend": "mp" if placement.gpus > 1 else "uni",
        "max_logprobs": _MOST_NEXT_TOKENS,
        "disable_log_stats": True,
        **({"gpu_memory_utilization": 0.9 * placement.gpus} if 0 < placement.gpus < 1 else {}),
        **(_lora_arguments(needs) if needs.rank else {}),
        **(_ON_CPU if current_platform.is_cpu() else {}),
        **setup.engine_args,
    }


def _lora_arguments(needs: Needs) -> dict[str, Any]:
    return {
        "enable_lora": True,
        "max_lora_rank": max(8, 1 << (needs.rank - 1).bit_length()),
        # By default it wraps the output layer too, which crashes when scored prompts share a step
        # with others.
        "lora_target_modules": None if "*" in needs.targets else sorted(needs.targets),
    }


class VllmEngine:
    def __init__(self, folder: str, setup: Setup, placement: Placement, needs: Needs) -> None:
        arguments = engine_arguments(folder, setup, placement, needs)
        self._numbers = count()
        self._adapters: dict[str, int] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._engine = self._run(_start(arguments)).result()
        # Twice a batch, so that the scheduler never waits for the driver.
        self.capacity = 2 * int(self._engine.vllm_config.scheduler_config.max_num_seqs)

    def submit(self, request: Request) -> Future[list[int]]:
        return self._run(self._generate(request))

    def score(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        """Scoring a whole prompt skips the prefix cache, so a few tokens are asked for one at a time."""
        block = self._engine.vllm_config.cache_config.block_size
        wanted: dict[tuple[int, ...], set[int]] = {}
        adapter = spans[0].adapter if spans else ""
        stepwise = [span for span in spans if (len(span.tokens) - span.start - 1) * block < span.start]
        for span in stepwise:
            for at in range(span.start, len(span.tokens)):
                wanted.setdefault(span.tokens[:at], set()).add(span.tokens[at])
        steps = {
            (prefix, token): step
            for prefix, tokens in wanted.items()
            for first in range(0, len(tokens), _MOST_NEXT_TOKENS)
            for some in [sorted(tokens)[first : first + _MOST_NEXT_TOKENS]]
            for step in [self._run(self._look(prefix, some, adapter, whole=False))]
            for token in some
        }
        return [
            when_all(
                [steps[span.tokens[:at], span.tokens[at]] for at in range(span.start, len(span.tokens))]
                if span in stepwise
                else [self._run(self._look(span.tokens[:-1], [span.tokens[-1]], adapter, whole=True))],
                partial(_likelihood, span),
            )
            for span in spans
        ]

    def close(self) -> None:
        self._engine.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run[Value](self, work: Coroutine[Any, Any, Value]) -> Future[Value]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _ask(self, prompt: Sequence[int], adapter: str, **parameters: Any) -> Any:
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind, SamplingParams
        from vllm.v1.engine.exceptions import EngineDeadError

        settings = SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **parameters)
        number = self._adapters.setdefault(adapter, len(self._adapters) + 1)
        lora = LoRARequest(adapter, number, adapter) if adapter else None
        replies = self._engine.generate(
            {"prompt_token_ids": list(prompt)}, settings, str(next(self._numbers)), lora_request=lora
        )
        try:
            *_, reply = [reply async for reply in replies]
        except EngineDeadError:
            raise WorkerLost(f"vLLM's engine died. {_log()}") from None
        if reply.outputs[0].finish_reason not in ("stop", "length"):
            raise RuntimeError(f"vLLM ended a request with {reply.outputs[0].finish_reason!r}")
        return reply

    async def _look(self, prompt: tuple[int, ...], following: list[int], adapter: str, whole: bool) -> Any:
        return await self._ask(
            prompt,
            adapter,
            temperature=0,
            max_tokens=1,
            detokenize=False,
            logprobs=len(following),
            logprob_token_ids=following,
            prompt_logprobs=0 if whole else None,
        )

    async def _generate(self, request: Request) -> list[int]:
        sampling, tokens = request.sampling, list[int]()
        while True:
            reply = await self._ask(
                [*request.prompt, *tokens],
                request.adapter,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_tokens=sampling.max_new_tokens - len(tokens),
                seed=request.seed + len(tokens),
                stop=list(request.stop_hints),
                stop_token_ids=list(request.end_tokens),
                detokenize=bool(request.stop_hints),
            )
            output = reply.outputs[0]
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
        raise RuntimeError(f"vLLM did not start ({error}). {_log()}") from None


def _log() -> str:
    return f"Its log is {os.path.realpath('/proc/self/fd/1')} on {os.uname().nodename}."


def _likelihood(span: Span, replies: list[Any]) -> Likelihood:
    """The replies score the span's last tokens, one each. The last one's prompt scores any others."""
    first = len(span.tokens) - len(replies)
    inner = [replies[-1].prompt_logprobs[at][span.tokens[at]] for at in range(span.start, first)]
    last = list(zip(span.tokens[first:], (reply.outputs[0] for reply in replies), strict=True))
    return Likelihood(
        [entry.logprob for entry in inner] + [output.logprobs[0][token].logprob for token, output in last],
        all(entry.rank == 1 for entry in inner) and all(out.token_ids[0] == token for token, out in last),
    )
