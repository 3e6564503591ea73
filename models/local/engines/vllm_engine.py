"""vLLM's async engine, on an event loop of its own."""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from itertools import batched, count
from typing import Any

from ....schemas.errors import InputError, WorkerLost
from ....schemas.generation import EngineRequirements, Likelihood, Placement, Setup, Span, TokenRequest
from ..futures import when_all
from . import longrope
from .vllm_settings import MAX_LOGPROB_TOKENS, engine_arguments

type _Step = tuple[tuple[int, ...], int, bool]  # a prefix, its next token, and whether it is a long text


class VllmEngine:
    def __init__(
        self,
        folder: str,
        setup: Setup,
        placement: Placement,
        requirements: EngineRequirements,
        trust_remote_code: bool = False,
    ) -> None:
        self.progress = 0  # engine steps that gave output
        self._request_ids = count()
        self._lora_ids: dict[str, int] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        arguments = engine_arguments(folder, setup, placement, requirements, trust_remote_code)
        self._run(self._start(arguments)).result()
        # Twice a batch, so that the scheduler never waits for the driver.
        self.capacity = 2 * int(self._engine.vllm_config.scheduler_config.max_num_seqs)
        model_config = self._engine.model_config
        self._vocab_size = model_config.get_vocab_size()
        # The most tokens that get LongRoPE's short factors. Without LongRoPE, no text is longer.
        self._short_length: int = model_config.max_model_len
        self._factor_switch = None
        original = longrope.original_length(model_config.hf_text_config)
        if original and original < model_config.max_model_len:
            self._short_length = original
            self._factor_switch = longrope.FactorSwitch(partial(self._call_workers, "use_rope_factors"))
        if requirements.sole_adapter and not model_config.hf_text_config.tie_word_embeddings:
            self._require_output_layer(requirements.sole_adapter.source)

    def submit(self, request: TokenRequest) -> Future[list[int]]:
        return self._run(self._generate(request))

    def loglikelihood(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        """`prompt_logprobs` skips the prefix cache, so a short continuation is scored token by token."""
        adapter = spans[0].adapter if spans else ""
        stepwise_spans = [span for span in spans if self._is_stepwise_cheaper(span)]
        steps = self._submit_steps(stepwise_spans, adapter)
        futures = []
        for span in spans:
            tokens = span.tokens
            is_long = self._is_long(span)
            if span in stepwise_spans:
                scored = range(span.start, len(tokens))
                replies = [steps[tokens[:index], tokens[index], is_long] for index in scored]
            else:
                request = self._next_logprobs(tokens[:-1], tokens[-1:], adapter, is_long, score_prompt=True)
                replies = [self._run(request)]
            futures.append(when_all(replies, partial(_likelihood, span)))
        return futures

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
            raise RuntimeError(f"vLLM did not start ({error}). {_log_location()}") from None
        process_outputs = self._engine.output_processor.process_outputs

        def count_and_process(*outputs: Any, **options: Any) -> Any:
            self.progress += 1
            return process_outputs(*outputs, **options)

        self._engine.output_processor.process_outputs = count_and_process

    async def _call_workers(self, method: str, *arguments: object) -> Any:
        return await self._engine.collective_rpc(method, args=arguments)

    def _require_output_layer(self, adapter: str) -> None:
        if not all(self._run(self._call_workers("has_output_layer")).result()):
            self.close()
            raise InputError(
                f"The adapter {adapter} trains the output layer apart from the embeddings, and vLLM always "
                "ties the two in this kind of model. Pass --engine transformers."
            )

    def _is_stepwise_cheaper(self, span: Span) -> bool:
        """Every step after the first computes up to a block again, since only whole blocks are cached."""
        block_size: int = self._engine.vllm_config.cache_config.block_size
        extra_steps = len(span.tokens) - span.start - 1
        return extra_steps * block_size < span.start

    def _submit_steps(self, spans: list[Span], adapter: str) -> dict[_Step, Future[Any]]:
        """Ask for every scored token as the next token of its prefix. Equal prefixes share a request."""
        next_tokens: dict[tuple[tuple[int, ...], bool], set[int]] = defaultdict(set)
        for span in spans:
            for index in range(span.start, len(span.tokens)):
                next_tokens[span.tokens[:index], self._is_long(span)].add(span.tokens[index])
        steps: dict[_Step, Future[Any]] = {}
        for (prefix, is_long), tokens in next_tokens.items():
            for candidates in batched(sorted(tokens), MAX_LOGPROB_TOKENS, strict=False):
                reply = self._run(
                    self._next_logprobs(prefix, candidates, adapter, is_long, score_prompt=False)
                )
                for token in candidates:
                    steps[prefix, token, is_long] = reply
        return steps

    def _is_long(self, span: Span) -> bool:
        return len(span.tokens) - 1 > self._short_length

    async def _request(self, prompt: Sequence[int], adapter: str, is_long: bool, **parameters: Any) -> Any:
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind, SamplingParams
        from vllm.v1.engine.exceptions import EngineDeadError

        settings = SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **parameters)
        lora_id = self._lora_ids.setdefault(adapter, len(self._lora_ids) + 1)
        lora = LoRARequest(adapter, lora_id, adapter) if adapter else None
        inputs: dict[str, Any] = {"prompt_token_ids": list(prompt)}
        if is_long:
            inputs["cache_salt"] = "long"  # a prefix that was cached with the short factors is of no use
        try:
            async with self._factor_switch.using(is_long) if self._factor_switch else nullcontext():
                request_id = str(next(self._request_ids))
                replies = self._engine.generate(inputs, settings, request_id, lora_request=lora)
                *_, reply = [reply async for reply in replies]
        except EngineDeadError:
            raise WorkerLost(f"vLLM's engine died. {_log_location()}") from None
        if reply.outputs[0].finish_reason not in ("stop", "length"):
            raise RuntimeError(f"vLLM ended a request with {reply.outputs[0].finish_reason!r}")
        return reply

    async def _next_logprobs(
        self,
        prompt: Sequence[int],
        candidates: Sequence[int],
        adapter: str,
        is_long: bool,
        score_prompt: bool,
    ) -> Any:
        """Ask how likely the candidates are as the next token and, with `score_prompt`, the prompt too."""
        return await self._request(
            prompt,
            adapter,
            is_long,
            temperature=0,
            max_tokens=1,
            detokenize=False,
            logprobs=len(candidates),
            logprob_token_ids=list(candidates),
            prompt_logprobs=0 if score_prompt else None,
        )

    async def _generate(self, request: TokenRequest) -> list[int]:
        sampling = request.sampling
        tokens: list[int] = []
        # A tokenizer may have special tokens that the model lacks, and vLLM refuses those.
        end_tokens = [token for token in request.end_tokens if token < self._vocab_size]
        while True:
            prompt = [*request.prompt, *tokens]
            is_long = len(prompt) > self._short_length
            max_tokens = sampling.max_new_tokens - len(tokens)
            if not is_long:  # pause where the text starts to need the long factors
                max_tokens = min(max_tokens, self._short_length + 1 - len(prompt))
            reply = await self._request(
                prompt,
                request.adapter,
                is_long,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_tokens=max_tokens,
                seed=request.seed + len(tokens),
                stop=list(request.stop_hints),
                stop_token_ids=end_tokens,
                detokenize=bool(request.stop_hints),
            )
            output = reply.outputs[0]
            tokens += output.token_ids
            if tokens[-1] in request.end_tokens or len(tokens) >= sampling.max_new_tokens:
                return tokens
            # A stop hint inside a string or a bracket ends nothing, and nor does a change of factors.
            stopped_at_hint = isinstance(output.stop_reason, str)
            needs_long_factors = output.finish_reason == "length" and self._factor_switch is not None
            if not (stopped_at_hint or needs_long_factors) or request.has_ended(tokens):
                return tokens


def _log_location() -> str:
    return f"Its log is {os.path.realpath('/proc/self/fd/1')} on {os.uname().nodename}."


def _likelihood(span: Span, replies: list[Any]) -> Likelihood:
    """Every reply scores one of the span's last tokens. Any before those are in the last reply's prompt."""
    first_replied = len(span.tokens) - len(replies)
    logprobs = []
    is_greedy = True
    for index in range(span.start, first_replied):
        entry = replies[-1].prompt_logprobs[index][span.tokens[index]]
        logprobs.append(entry.logprob)
        is_greedy = is_greedy and entry.rank == 1
    for token, reply in zip(span.tokens[first_replied:], replies, strict=True):
        output = reply.outputs[0]
        logprobs.append(output.logprobs[0][token].logprob)
        is_greedy = is_greedy and output.token_ids[0] == token
    return Likelihood(logprobs, is_greedy)
