"""The transformers engine. A finished row leaves the batch, and a waiting request takes its place."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, takewhile
from random import Random
from typing import Any

import torch

from ....schemas.generation import Likelihood, Span, TokenRequest
from . import sampler
from .batch import Batch
from .batching import MOST_ROWS, make_batch, opened, require_causal
from .forward import output_layer
from .loading import adapt, load_model
from .rope import RopeScaling
from .scorer import Scorer


@dataclass
class _Row:
    request: TokenRequest
    stream: Random
    tokens: list[int] = field(default_factory=list)
    future: Future[list[int]] = field(default_factory=Future)

    @property
    def length(self) -> int:
        return len(self.request.prompt) + self.request.sampling.max_new_tokens

    @property
    def text(self) -> tuple[int, ...]:
        return (*self.request.prompt, *self.tokens)

    def is_finished(self) -> bool:
        request, tokens = self.request, self.tokens
        at_limit = len(tokens) >= request.sampling.max_new_tokens
        return at_limit or tokens[-1] in request.end_tokens or request.has_ended(tokens)


class TransformersEngine:
    def __init__(
        self, folder: str, dtype: str, device: str, longest: int, trust_remote_code: bool = False
    ) -> None:
        self._waiting: deque[_Row] = deque()
        self._rows: list[_Row] = []
        self._spans: deque[tuple[Span, Future[Likelihood]]] = deque()
        self._change = threading.Condition()
        self._closed = False
        self._longest = longest
        self._adapter = ""
        self._adapted: Any = None
        self._width = 0  # tokens that a row of the batch can hold; 0 while there is no batch
        self.progress = 0  # rises with each layer that the model runs, so also within a long pass
        load = partial(load_model, folder, dtype, device, trust_remote_code)
        loaded: Future[None] = Future()
        # One thread does all of torch's work, since each would start its own team of OpenMP threads.
        self._thread = threading.Thread(target=self._serve, args=(loaded, load), daemon=True)
        self._thread.start()
        loaded.result()
        self.capacity = 2 * MOST_ROWS[device]

    def submit(self, request: TokenRequest) -> Future[list[int]]:
        row = _Row(request, Random(request.seed))
        with self._change:
            self._waiting.append(row)
            self._change.notify()
        return row.future

    def score(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        futures = [Future[Likelihood]() for _ in spans]
        with self._change:
            self._spans.extend(zip(spans, futures, strict=True))
            self._change.notify()
        return futures

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify()
        self._thread.join()

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._model, self._open_model)

    def _serve(self, loaded: Future[None], load: Callable[[], Any]) -> None:
        try:
            self._model = load()
            self._count_progress()
            self._rope = RopeScaling(self._model)
            self._rope.separate_rows()
            with torch.inference_mode():
                require_causal(self._model)
                self._open_model = opened(self._model)
        except Exception as error:
            loaded.set_exception(error)
            return
        loaded.set_result(None)
        while self._has_work():
            self.progress += 1
            if self._spans and not (self._rows and self._spans[0][0].adapter != self._adapter):
                self._score()
                continue
            try:
                self._advance()
            except Exception as error:
                for row in self._rows or [self._waiting.popleft()]:
                    if not row.future.done():
                        row.future.set_exception(error)
                self._rows = []
                self._width = 0

    def _count_progress(self) -> None:
        def count(*_: Any) -> None:  # no method, since PEFT copies modules with their hooks
            self.progress += 1

        stacks = [module for module in self._model.modules() if isinstance(module, torch.nn.ModuleList)]
        for module in (*chain(*stacks), output_layer(self._model) or self._model):
            module.register_forward_pre_hook(count)

    def _has_work(self) -> bool:
        with self._change:
            self._change.wait_for(lambda: self._closed or self._rows or self._waiting or self._spans)
        return not self._closed

    @torch.inference_mode()
    def _score(self) -> None:
        taken = [self._spans.popleft()]
        try:
            self._wear(taken[0][0].adapter)
            with self._change:
                alike = takewhile(
                    lambda span: span.adapter == self._adapter, (span for span, _ in self._spans)
                )
                more = self._scorer.room_after(taken[0][0], alike)
            taken += [self._spans.popleft() for _ in range(more)]
            scores = self._scorer.score([span for span, _ in taken])
        except Exception as error:
            vars(self).pop("_scorer", None)
            for _, future in taken:
                future.set_exception(error)
        else:
            for (_, future), score in zip(taken, scores, strict=True):
                future.set_result(score)

    def _wear(self, adapter: str) -> None:
        """Change the adapter, and forget all that was computed with the last."""
        if adapter != self._adapter:
            vars(self).pop("_scorer", None)
            with torch.inference_mode(False):
                if self._adapted:
                    self._adapted.unload()
                self._adapter, self._adapted, self._width = "", None, 0
                self._adapter, self._adapted = adapter, adapt(self._model, adapter) if adapter else None

    def _fits(self, row: _Row) -> bool:
        return row.request.adapter == self._adapter and row.length <= self._width

    @torch.inference_mode()
    def _advance(self) -> None:
        if not self._rows and not self._fits(self._waiting[0]):
            self._wear(self._waiting[0].request.adapter)
            vars(self).pop("_batch", None)  # its cache takes half of a GPU's free memory
            with self._change:
                needed = max(self._width, *(row.length for row in self._waiting))
            # With room to spare, so that a slightly longer row needs no new batch.
            self._width = needed + 256 if needed > self._longest else min(needed + 256, self._longest)
            self._batch: Batch = make_batch(self._model, self._open_model, self._width)
        logits = [self._batch.step([row.tokens[-1] for row in self._rows])] if self._rows else []
        while self._waiting and self._fits(self._waiting[0]) and self._batch.accepts(self._waiting[0].text):
            self._rows.append(self._waiting.popleft())
            logits.append(self._batch.join(self._rows[-1].text)[None])
        settings, streams = [row.request.sampling for row in self._rows], [row.stream for row in self._rows]
        tokens = sampler.draw(torch.cat(logits) if len(logits) > 1 else logits[0], settings, streams)
        going_on = []
        for at, (row, token) in enumerate(zip(self._rows, tokens, strict=True)):
            row.tokens.append(token)
            if row.is_finished():
                row.future.set_result(row.tokens)
            elif self._rope.switches_after(len(row.request.prompt) + len(row.tokens) - 1):
                with self._change:  # it joins again, with its new tokens as part of the prompt
                    self._waiting.appendleft(row)
            else:
                going_on.append(at)
        self._rows = [self._rows[at] for at in self._batch.keep(going_on)]
