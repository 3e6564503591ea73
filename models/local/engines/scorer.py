"""Log-probabilities with transformers: logits only where they are scored, and a few rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from ....schemas.generation import Likelihood, Span
from .attention import Attention
from .forward import output_layer
from .open_model import OpenModel
from .rope import RopeScaling
from .tree import Pass, Tree, shared_length

_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
_LOGITS_AT_ONCE = {"cpu": 1 << 24, "cuda": 1 << 28}


class _Reached(Exception):
    """Ends a forward pass at the output layer, with that layer's input."""


class Scorer:
    def __init__(self, model: Any, open_model: OpenModel | None) -> None:
        self._model, self._open_model, self._head = model, open_model, output_layer(model)
        self._budget = _BATCH_TOKENS[model.device.type]
        # A recurrent layer reads the tokens in their order, so it cannot take a tree.
        self._tree = Tree(open_model) if open_model and not open_model.is_recurrent else None
        self._rope, self._frequencies = RopeScaling(model), 0
        if self._head is None:  # the whole model runs, and its logits are the states
            self._vocabulary = self._one_token().shape[-1]
            return
        self._vocabulary = len(self._head.weight)
        # Some models scale or cap what their output layer gives.
        given = torch.linspace(-99, 99, self._vocabulary, dtype=model.dtype, device=model.device)
        with self._head.register_forward_hook(lambda *_: given[None, None].clone()):
            self._head_is_last = torch.equal(self._one_token()[0, 0].float(), given.float())

    def room_after(self, first: Span, others: Iterable[Span]) -> int:
        """Return how many of the others fit in the first one's batch."""
        tokens, previous, count = len(first.tokens) - 1, first, 0
        widest, rows = tokens, 1
        budget = self._budget + (first.start if self._tree else 0)  # its context is likely kept
        for span in others:
            if self._tree:
                tokens += len(span.tokens) - 1 - shared_length(previous.tokens[:-1], span.tokens[:-1])
            elif span.tokens[:-1] != previous.tokens[:-1]:
                widest, rows = max(widest, len(span.tokens)), rows + 1
                tokens = widest * rows
            if tokens > budget:
                break
            previous, count = span, count + 1
        return count

    def score(self, spans: Sequence[Span]) -> list[Likelihood]:
        """Spans share a pass, or keys from the last one, only if their rotary frequencies are the same."""
        groups = defaultdict(list)
        for span in spans:
            groups[self._rope.frequencies(len(span.tokens) - 1)].append(span)
        scores: dict[Span, Likelihood] = {}
        for frequencies, group in groups.items():
            if self._tree and frequencies != self._frequencies:
                self._tree.forget()
            self._frequencies = frequencies
            scores.update(zip(group, self._score_together(group), strict=True))
        return [scores[span] for span in spans]

    def _score_together(self, spans: Sequence[Span]) -> list[Likelihood]:
        run, rows = self._tree.plan(spans) if self._tree else self._padded(spans)
        states, device = self._states(run), self._model.device
        needed, places = np.unique(np.concatenate(rows), return_inverse=True)
        targets = np.concatenate([span.tokens[span.start :] for span in spans])
        logprobs, greedy = np.empty(len(places)), np.empty(len(places), bool)
        distances = np.zeros(len(places))
        pieces = -(-len(needed) * self._vocabulary // _LOGITS_AT_ONCE[device.type])
        for some in np.array_split(np.arange(len(needed)), pieces):
            logits = self._logits(states[torch.from_numpy(needed[some]).to(device)])
            asked = np.flatnonzero((some[0] <= places) & (places <= some[-1]))
            row, token = (torch.from_numpy(a).to(device) for a in (places[asked] - some[0], targets[asked]))
            best, top = logits.max(1)
            picked = logits[row, token] - best[row]
            total = logits.sub_(best[:, None]).exp_().sum(1).log_()
            logprobs[asked] = (picked - total[row]).cpu().numpy()
            greedy[asked] = (top[row] == token).cpu().numpy()
            if any(span.el2n for span in spans):
                logits.div_(total.exp()[:, None])
                true = logits[row, token]
                others = (torch.linalg.vector_norm(logits, dim=1)[row] ** 2 - true**2).clamp(min=0)
                distances[asked] = (others + (1 - true) ** 2).sqrt().cpu().numpy()
        cuts = np.cumsum([len(own) for own in rows])[:-1]
        return [
            Likelihood(values.tolist(), bool(flags.all()), float(own.sum()))
            for values, flags, own in zip(
                *(np.split(a, cuts) for a in (logprobs, greedy, distances)), strict=True
            )
        ]

    def _padded(self, spans: Sequence[Span]) -> Pass:
        """For any architecture. Padding on the right needs no mask, since no token sees a later one."""
        inputs = {tokens: at for at, tokens in enumerate(dict.fromkeys(span.tokens[:-1] for span in spans))}
        width = max(map(len, inputs))
        batch = torch.tensor(
            [row + row[-1:] * (width - len(row)) for row in inputs], device=self._model.device
        )
        rows = [
            np.arange(span.start, len(span.tokens)) - 1 + width * inputs[span.tokens[:-1]] for span in spans
        ]
        return Pass(lambda: self._forward(batch), rows)

    def _states(self, run: Callable[[], torch.Tensor]) -> torch.Tensor:
        def stop(module: Any, inputs: tuple[torch.Tensor]) -> None:
            raise _Reached(inputs[0].flatten(0, -2))

        if self._head is None:
            return run().flatten(0, -2)
        with self._head.register_forward_pre_hook(stop):
            try:
                run()
            except _Reached as reached:
                states: torch.Tensor = reached.args[0]
                return states
        raise TypeError("the model does not call its own output layer")

    def _logits(self, states: torch.Tensor) -> torch.Tensor:
        if self._head is None:
            return states.float()
        if self._head_is_last:
            logits: torch.Tensor = self._head(states)
            return logits.float()
        with self._head.register_forward_pre_hook(lambda *_: states[None]):
            return self._one_token()[0].float()

    def _one_token(self) -> torch.Tensor:
        return self._forward(torch.zeros((1, 1), dtype=torch.long, device=self._model.device))

    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        if self._open_model:
            positions = torch.arange(batch.shape[1], device=batch.device).expand_as(batch)
            return self._open_model(batch, positions, Attention.causal, keep=0)
        logits: torch.Tensor = self._model(batch, use_cache=False).logits
        return logits
