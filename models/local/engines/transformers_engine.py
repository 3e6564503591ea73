"""The transformers engine, with continuous batching: a waiting sequence takes the place of a finished one."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, takewhile
from random import Random
from typing import Any

import torch

from ....schemas.generation import Likelihood, Span, TokenRequest
from .adapters import apply_adapter
from .batch import Batch
from .batch_choice import MAX_ROWS, make_batch, require_causal, try_custom_attention
from .forward import output_layer
from .likelihoods import LikelihoodRunner
from .loading import load_model
from .rope import RopeScaling
from .sampler import sample_tokens

_SPARE_TOKENS = 256  # per row of a new batch, so that a slightly longer sequence needs no other batch


@dataclass
class _Sequence:
    request: TokenRequest
    generator: Random
    new_tokens: list[int] = field(default_factory=list)
    future: Future[list[int]] = field(default_factory=Future)

    @property
    def max_length(self) -> int:
        return len(self.request.prompt) + self.request.sampling.max_new_tokens

    @property
    def all_tokens(self) -> tuple[int, ...]:
        return (*self.request.prompt, *self.new_tokens)

    def is_finished(self) -> bool:
        request = self.request
        if len(self.new_tokens) >= request.sampling.max_new_tokens:
            return True
        return self.new_tokens[-1] in request.end_tokens or request.has_ended(self.new_tokens)


class TransformersEngine:
    def __init__(
        self, folder: str, dtype: str, device: str, max_length: int, trust_remote_code: bool = False
    ) -> None:
        self.capacity = 2 * MAX_ROWS[device]  # so that a full batch is always waiting
        self.progress = 0  # rises with every layer that the model runs, so also within a long pass
        self._max_length = max_length
        self._condition = threading.Condition()  # guards the two queues, and signals new work
        self._waiting: deque[_Sequence] = deque()
        self._waiting_spans: deque[tuple[Span, Future[Likelihood]]] = deque()
        self._running: list[_Sequence] = []  # in the order of the batch's rows
        self._is_closed = False
        self._batch: Batch | None = None
        self._batch_width = 0  # the tokens that a row of the batch can hold; 0 if a new batch is needed
        self._likelihood_runner: LikelihoodRunner | None = None
        self._adapter = ""  # the folder of the adapter that is applied
        self._peft_model: Any = None

        load = partial(load_model, folder, dtype, device, trust_remote_code)
        loaded: Future[None] = Future()
        # One thread does all of torch's work, since every thread would start its own OpenMP threads.
        self._thread = threading.Thread(target=self._load_and_serve, args=(load, loaded), daemon=True)
        self._thread.start()
        loaded.result()

    def submit(self, request: TokenRequest) -> Future[list[int]]:
        sequence = _Sequence(request, Random(request.seed))
        with self._condition:
            self._waiting.append(sequence)
            self._condition.notify()
        return sequence.future

    def loglikelihood(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        futures = [Future[Likelihood]() for _ in spans]
        with self._condition:
            self._waiting_spans.extend(zip(spans, futures, strict=True))
            self._condition.notify()
        return futures

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()
        self._thread.join()

    def _load_and_serve(self, load: Callable[[], Any], loaded: Future[None]) -> None:
        try:
            self._model = load()
            self._add_progress_hooks()
            self._rope = RopeScaling(self._model)
            self._rope.separate_rows()
            with torch.inference_mode():
                require_causal(self._model)
                self._custom_model = try_custom_attention(self._model)
        except Exception as error:
            loaded.set_exception(error)
            return
        loaded.set_result(None)

        while self._wait_for_work():
            self.progress += 1
            if self._can_run_spans():
                self._run_spans()
                continue
            try:
                self._generation_step()
            except Exception as error:
                self._fail_batch(error)

    def _add_progress_hooks(self) -> None:
        def count(*_: Any) -> None:  # not a method: PEFT copies hooks, and would copy the engine with one
            self.progress += 1

        layer_lists = [module for module in self._model.modules() if isinstance(module, torch.nn.ModuleList)]
        for module in (*chain(*layer_lists), output_layer(self._model) or self._model):
            module.register_forward_pre_hook(count)

    def _wait_for_work(self) -> bool:
        """Return False once the engine is closed."""
        with self._condition:
            self._condition.wait_for(
                lambda: self._is_closed or self._running or self._waiting or self._waiting_spans
            )
        return not self._is_closed

    def _switch_adapter(self, adapter: str) -> None:
        """Apply this adapter in place of the last, and drop all that was cached with the last."""
        if adapter == self._adapter:
            return
        self._likelihood_runner = None
        with torch.inference_mode(False):
            if self._peft_model:
                self._peft_model.unload()
            # Record the bare base first, in case the new adapter fails to load.
            self._adapter = ""
            self._peft_model = None
            self._batch_width = 0
            if adapter:
                self._peft_model = apply_adapter(self._model, adapter)
                self._adapter = adapter

    # Log-likelihoods

    def _can_run_spans(self) -> bool:
        """Spans go first, unless they would change the adapter under running sequences."""
        if not self._waiting_spans:
            return False
        span, _ = self._waiting_spans[0]
        return not self._running or span.adapter == self._adapter

    @torch.inference_mode()
    def _run_spans(self) -> None:
        """Answer as many of the waiting spans as fit in one batch."""
        first_span, first_future = self._waiting_spans.popleft()
        spans = [first_span]
        futures = [first_future]
        try:
            self._switch_adapter(first_span.adapter)
            if self._likelihood_runner is None:
                self._likelihood_runner = LikelihoodRunner(self._model, self._custom_model)
            with self._condition:
                next_spans = (span for span, _ in self._waiting_spans)
                same_adapter = takewhile(lambda span: span.adapter == self._adapter, next_spans)
                count = self._likelihood_runner.count_fitting(first_span, same_adapter)
            for _ in range(count):
                span, future = self._waiting_spans.popleft()
                spans.append(span)
                futures.append(future)
            likelihoods = self._likelihood_runner.run(spans)
        except Exception as error:
            self._likelihood_runner = None  # its cache may be half written
            for future in futures:
                future.set_exception(error)
        else:
            for future, likelihood in zip(futures, likelihoods, strict=True):
                future.set_result(likelihood)

    # Generation

    @torch.inference_mode()
    def _generation_step(self) -> None:
        """Decode the running sequences, prefill the waiting ones that fit, and sample a token for all."""
        if not self._running and not self._fits_batch(self._waiting[0]):
            self._replace_batch()
        batch = self._batch
        assert batch is not None

        logits = []
        if self._running:
            logits.append(batch.step([sequence.new_tokens[-1] for sequence in self._running]))
        while self._waiting and self._fits_batch(self._waiting[0]):
            prompt = self._waiting[0].all_tokens
            if not batch.accepts(prompt):
                break
            self._running.append(self._waiting.popleft())
            logits.append(batch.add(prompt)[None])

        tokens = sample_tokens(
            torch.cat(logits) if len(logits) > 1 else logits[0],
            [sequence.request.sampling for sequence in self._running],
            [sequence.generator for sequence in self._running],
        )
        unfinished_rows = self._append_tokens(tokens)
        self._running = [self._running[row] for row in batch.keep(unfinished_rows)]

    def _append_tokens(self, tokens: list[int]) -> list[int]:
        """Give every running sequence its token, and return the rows that stay in the batch."""
        unfinished_rows = []
        for row, (sequence, token) in enumerate(zip(self._running, tokens, strict=True)):
            cached_length = len(sequence.request.prompt) + len(sequence.new_tokens)
            sequence.new_tokens.append(token)
            if sequence.is_finished():
                sequence.future.set_result(sequence.new_tokens)
            elif self._rope.switches_after(cached_length):
                with self._condition:  # its cache is out of date, so it is prefilled again
                    self._waiting.appendleft(sequence)
            else:
                unfinished_rows.append(row)
        return unfinished_rows

    def _fits_batch(self, sequence: _Sequence) -> bool:
        return sequence.request.adapter == self._adapter and sequence.max_length <= self._batch_width

    def _replace_batch(self) -> None:
        """Make a batch with the next sequence's adapter, wide enough for all that are waiting."""
        self._switch_adapter(self._waiting[0].request.adapter)
        self._batch = None  # free its cache first, which takes half of a GPU's free memory
        with self._condition:
            needed = max(self._batch_width, *(sequence.max_length for sequence in self._waiting))
        self._batch_width = needed + _SPARE_TOKENS
        if needed <= self._max_length:
            self._batch_width = min(self._batch_width, self._max_length)
        self._batch = make_batch(self._model, self._custom_model, self._batch_width)

    def _fail_batch(self, error: Exception) -> None:
        """Fail the running sequences or, if there are none, the one that could not start."""
        for sequence in self._running or [self._waiting.popleft()]:
            if not sequence.future.done():
                sequence.future.set_exception(error)
        self._running = []
        self._batch_width = 0
