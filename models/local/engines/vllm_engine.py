"""vLLM's async engine, on an event loop of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from itertools import batched, count
from typing import Any

from ....schemas.errors import InputError, WorkerLost
from ....schemas.generation import Likelihood, Needs, Placement, Setup, Span, TokenRequest
from ..futures import when_all
from . import longrope
from .vllm_settings import MOST_NEXT_TOKENS, engine_arguments


class VllmEngine:
    def __init__(
        self, folder: str, setup: Setup, placement: Placement, needs: Needs, trust_remote_code: bool = False
    ) -> None:
        self.progress = 0  # engine steps that gave output
        self._numbers = count()
        self._adapters: dict[str, int] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._run(self._start(engine_arguments(folder, setup, placement, needs, trust_remote_code))).result()
        # Twice a batch, so that the scheduler never waits for the driver.
        self.capacity = 2 * int(self._engine.vllm_config.scheduler_config.max_num_seqs)
        model_config = self._engine.model_config
        self._vocabulary = model_config.get_vocab_size()
        self._short_length: int = model_config.max_model_len  # the most that get LongRoPE's short factors
        self._factors = None
        original = longrope.original_length(model_config.hf_text_config)
        if original and original < model_config.max_model_len:
            self._short_length = original
            self._factors = longrope.FactorTurns(partial(self._call_workers, "use_rope_factors"))
        if needs.sole_adapter and not model_config.hf_text_config.tie_word_embeddings:
            self._require_output_layer(needs.sole_adapter.source)

    def submit(self, request: TokenRequest) -> Future[list[int]]:
        return self._run(self._generate(request))

    def score(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        """Scoring a whole prompt skips the prefix cache, so a few tokens are asked for one at a time."""
        block = self._engine.vllm_config.cache_config.block_size
        adapter = spans[0].adapter if spans else ""
        stepwise = [span for span in spans if (len(span.tokens) - span.start - 1) * block < span.start]
        wanted: dict[tuple[tuple[int, ...], bool], set[int]] = {}
        for span in stepwise:
            for at in range(span.start, len(span.tokens)):
                wanted.setdefault((span.tokens[:at], self._is_long(span)), set()).add(span.tokens[at])
        steps: dict[tuple[tuple[int, ...], int, bool], Future[Any]] = {}
        for (prefix, is_long), tokens in wanted.items():
            for following in batched(sorted(tokens), MOST_NEXT_TOKENS, strict=False):
                step = self._run(self._look(prefix, following, adapter, is_long, whole=False))
                steps |= {(prefix, token, is_long): step for token in following}

        def replies(span: Span) -> list[Future[Any]]:
            tokens, is_long = span.tokens, self._is_long(span)
            if span in stepwise:
                return [steps[tokens[:at], tokens[at], is_long] for at in range(span.start, len(tokens))]
            return [self._run(self._look(tokens[:-1], tokens[-1:], adapter, is_long, whole=True))]

        return [when_all(replies(span), partial(_likelihood, span)) for span in spans]

    def close(self) -> None:
        self._engine.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run[Value](self, work: Coroutine[Any, Any, Value]) -> Future[Value]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self, arguments: dict[str, Any]) -> None:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.usage.usage_lib import UsageContext
        from vllm.v1.engine.async_llm import AsyncLLM

        try:
            # The context decides the batch sizes. Without one, an H100 gets an eighth of what `LLM` gets.
            self._engine = AsyncLLM.from_engine_args(
                AsyncEngineArgs(**arguments), usage_context=UsageContext.LLM_CLASS
            )
        except RuntimeError as error:  # the cause is only in what its core process printed
            raise RuntimeError(f"vLLM did not start ({error}). {_log()}") from None
        process_outputs = self._engine.output_processor.process_outputs

        def counting(*outputs: Any, **options: Any) -> Any:
            self.progress += 1
            return process_outputs(*outputs, **options)

        self._engine.output_processor.process_outputs = counting

    async def _call_workers(self, method: str, *arguments: object) -> Any:
        return await self._engine.collective_rpc(method, args=arguments)

    def _require_output_layer(self, adapter: str) -> None:
        if not all(self._run(self._call_workers("has_output_layer")).result()):
            self.close()
            raise InputError(
                f"The adapter {adapter} trains the output layer apart from the embeddings, and vLLM always "
                "ties the two in this kind of model. Pass --engine transformers."
            )

    def _is_long(self, span: Span) -> bool:
        return len(span.tokens) - 1 > self._short_length

    async def _ask(self, prompt: Sequence[int], adapter: str, is_long: bool, **parameters: Any) -> Any:
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind, SamplingParams
        from vllm.v1.engine.exceptions import EngineDeadError

        settings = SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **parameters)
        number = self._adapters.setdefault(adapter, len(self._adapters) + 1)
        lora = LoRARequest(adapter, number, adapter) if adapter else None
        inputs: dict[str, Any] = {"prompt_token_ids": list(prompt)}
        if is_long:
            inputs["cache_salt"] = "long"  # a prefix that was cached with the short factors is of no use
        try:
            async with self._factors.turn(is_long) if self._factors else nullcontext():
                replies = self._engine.generate(inputs, settings, str(next(self._numbers)), lora_request=lora)
                *_, reply = [reply async for reply in replies]
        except EngineDeadError:
            raise WorkerLost(f"vLLM's engine died. {_log()}") from None
        if reply.outputs[0].finish_reason not in ("stop", "length"):
            raise RuntimeError(f"vLLM ended a request with {reply.outputs[0].finish_reason!r}")
        return reply

    async def _look(
        self, prompt: Sequence[int], following: Sequence[int], adapter: str, is_long: bool, whole: bool
    ) -> Any:
        return await self._ask(
            prompt,
            adapter,
            is_long,
            temperature=0,
            max_tokens=1,
            detokenize=False,
            logprobs=len(following),
            logprob_token_ids=list(following),
            prompt_logprobs=0 if whole else None,
        )

    async def _generate(self, request: TokenRequest) -> list[int]:
        sampling, tokens = request.sampling, list[int]()
        # A tokenizer may have special tokens that the model lacks, and vLLM refuses those.
        end_tokens = [token for token in request.end_tokens if token < self._vocabulary]
        while True:
            prompt = [*request.prompt, *tokens]
            is_long = len(prompt) > self._short_length
            room = sampling.max_new_tokens - len(tokens)
            reply = await self._ask(
                prompt,
                request.adapter,
                is_long,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_tokens=room if is_long else min(room, self._short_length + 1 - len(prompt)),
                seed=request.seed + len(tokens),
                stop=list(request.stop_hints),
                stop_token_ids=end_tokens,
                detokenize=bool(request.stop_hints),
            )
            output = reply.outputs[0]
            tokens += output.token_ids
            # A sample goes on after a hint inside a string or a bracket, and once it needs the long factors.
            was_paused = isinstance(output.stop_reason, str) or (
                output.finish_reason == "length" and self._factors is not None
            )
            is_over = tokens[-1] in request.end_tokens or len(tokens) >= sampling.max_new_tokens
            if is_over or not was_paused or request.has_ended(tokens):
                return tokens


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
