"""Log-probabilities with transformers. Logits are computed only where needed, and a few rows at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from ....schemas.generation import Likelihood, Span
from .attention import Attention
from .custom_attention import CustomAttentionModel
from .forward import output_layer
from .prefix_tree import ForwardPass, PrefixTree, shared_length
from .rope import RopeScaling

_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
_LOGITS_AT_ONCE = {"cpu": 1 << 24, "cuda": 1 << 28}
_PROBE_LOGIT = 99  # large enough that any cap on the logits changes it


class _ReachedOutputLayer(Exception):
    """Ends a forward pass early. Its argument is the output layer's input."""


class LikelihoodRunner:
    def __init__(self, model: Any, custom_model: CustomAttentionModel | None) -> None:
        self._model = model
        self._custom_model = custom_model
        self._head = output_layer(model)  # if None, the whole model runs, and its logits serve as states
        self._batch_tokens = _BATCH_TOKENS[model.device.type]
        self._tree = None
        if custom_model and not custom_model.is_recurrent:  # a recurrent layer cannot read a tree
            self._tree = PrefixTree(custom_model)
        self._rope = RopeScaling(model)
        self._last_frequency_key = 0
        if self._head is None:
            self._vocab_size = self._run_one_token().shape[-1]
        else:
            self._vocab_size = len(self._head.weight)
            self._is_head_last = self._returns_head_output_unchanged()

    def count_fitting(self, first: Span, others: Iterable[Span]) -> int:
        """Return how many of the others, taken in order, fit in one batch with the first."""
        max_tokens = self._batch_tokens
        if self._tree:
            max_tokens += first.start  # its context is probably cached
        tokens = len(first.tokens) - 1
        padded_width = tokens
        padded_rows = 1
        previous_inputs = first.tokens[:-1]
        count = 0
        for span in others:
            inputs = span.tokens[:-1]
            if self._tree:
                tokens += len(inputs) - shared_length(previous_inputs, inputs)
            elif inputs != previous_inputs:
                padded_width = max(padded_width, len(span.tokens))
                padded_rows += 1
                tokens = padded_width * padded_rows
            if tokens > max_tokens:
                break
            previous_inputs = inputs
            count += 1
        return count

    def run(self, spans: Sequence[Span]) -> list[Likelihood]:
        # Spans can share a pass, or cached keys, only if they have the same rotary frequencies.
        groups = defaultdict(list)
        for span in spans:
            groups[self._rope.frequency_key(len(span.tokens) - 1)].append(span)
        likelihoods: dict[Span, Likelihood] = {}
        for frequency_key, group in groups.items():
            if self._tree and frequency_key != self._last_frequency_key:
                self._tree.clear_cache()
            self._last_frequency_key = frequency_key
            likelihoods.update(zip(group, self._run_one_pass(group), strict=True))
        return [likelihoods[span] for span in spans]

    def _run_one_pass(self, spans: Sequence[Span]) -> list[Likelihood]:
        forward_pass = self._tree.plan(spans) if self._tree else self._plan_padded(spans)
        states = self._hidden_states(forward_pass.run)
        device = self._model.device

        def to_device(array: Any) -> torch.Tensor:
            return torch.from_numpy(array).to(device)

        # A target is a token to score. Targets after the same prefix share one row of logits.
        targets = np.concatenate([span.tokens[span.start :] for span in spans])
        positions, row_of_target = np.unique(np.concatenate(forward_pass.positions), return_inverse=True)
        logprobs = np.empty(len(targets))
        is_greedy = np.empty(len(targets), bool)
        distances = np.zeros(len(targets))
        needs_el2n = any(span.el2n for span in spans)

        chunk_count = math.ceil(len(positions) * self._vocab_size / _LOGITS_AT_ONCE[device.type])
        for chunk in np.array_split(np.arange(len(positions)), chunk_count):
            logits = self._logits(states[to_device(positions[chunk])])
            in_chunk = np.flatnonzero((chunk[0] <= row_of_target) & (row_of_target <= chunk[-1]))
            rows = to_device(row_of_target[in_chunk] - chunk[0])
            tokens = to_device(targets[in_chunk])

            # A log-softmax in place, since a copy of the logits would be large.
            max_logits, likeliest_tokens = logits.max(1)
            target_logits = logits[rows, tokens] - max_logits[rows]
            weights = logits.sub_(max_logits[:, None]).exp_()
            log_totals = weights.sum(1).log_()
            logprobs[in_chunk] = (target_logits - log_totals[rows]).cpu().numpy()
            is_greedy[in_chunk] = (likeliest_tokens[rows] == tokens).cpu().numpy()
            if needs_el2n:
                probabilities = weights.div_(log_totals.exp()[:, None])
                distances[in_chunk] = _distances_to_one_hot(probabilities, rows, tokens).cpu().numpy()

        likelihoods = []
        start = 0
        for span_positions in forward_pass.positions:
            part = slice(start, start + len(span_positions))
            el2n = float(distances[part].sum())
            likelihoods.append(Likelihood(logprobs[part].tolist(), bool(is_greedy[part].all()), el2n))
            start = part.stop
        return likelihoods

    def _plan_padded(self, spans: Sequence[Span]) -> ForwardPass:
        """Works for any architecture. Padding on the right needs no mask, since no token sees a later one."""
        row_of_inputs: dict[tuple[int, ...], int] = {}
        for span in spans:
            row_of_inputs.setdefault(span.tokens[:-1], len(row_of_inputs))
        width = max(map(len, row_of_inputs))
        padded_rows = [inputs + inputs[-1:] * (width - len(inputs)) for inputs in row_of_inputs]
        batch = torch.tensor(padded_rows, device=self._model.device)
        positions = []
        for span in spans:
            row_start = width * row_of_inputs[span.tokens[:-1]]
            positions.append(row_start + np.arange(span.start - 1, len(span.tokens) - 1))
        return ForwardPass(lambda: self._forward(batch), positions)

    def _hidden_states(self, run: Callable[[], torch.Tensor]) -> torch.Tensor:
        """Run a pass up to the output layer, and return that layer's input as (position, feature)."""

        def stop(module: Any, inputs: tuple[torch.Tensor]) -> None:
            raise _ReachedOutputLayer(inputs[0].flatten(0, -2))

        if self._head is None:
            return run().flatten(0, -2)
        with self._head.register_forward_pre_hook(stop):
            try:
                run()
            except _ReachedOutputLayer as reached:
                states: torch.Tensor = reached.args[0]
                return states
        raise TypeError("the model does not call its own output layer")

    def _logits(self, states: torch.Tensor) -> torch.Tensor:
        if self._head is None:
            return states.float()
        if self._is_head_last:
            logits: torch.Tensor = self._head(states)
            return logits.float()
        # Swap the states into a pass over one token, so that the model's code after the output layer runs.
        with self._head.register_forward_pre_hook(lambda *_: states[None]):
            return self._run_one_token()[0].float()

    def _returns_head_output_unchanged(self) -> bool:
        """Some models scale or cap what their output layer gives."""
        dtype, device = self._model.dtype, self._model.device
        probe = torch.linspace(-_PROBE_LOGIT, _PROBE_LOGIT, self._vocab_size, dtype=dtype, device=device)
        with self._head.register_forward_hook(lambda *_: probe[None, None].clone()):
            return torch.equal(self._run_one_token()[0, 0].float(), probe.float())

    def _run_one_token(self) -> torch.Tensor:
        return self._forward(torch.zeros((1, 1), dtype=torch.long, device=self._model.device))

    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        if self._custom_model:
            positions = torch.arange(batch.shape[1], device=batch.device).expand_as(batch)
            return self._custom_model(batch, positions, Attention.causal, keep=0)
        logits: torch.Tensor = self._model(batch, use_cache=False).logits
        return logits


def _distances_to_one_hot(probabilities: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor) -> Any:
    """Return the L2 distances of these rows from the distributions that are certain of these tokens."""
    true_probabilities = probabilities[rows, tokens]
    all_squares = torch.linalg.vector_norm(probabilities, dim=1)[rows] ** 2
    other_squares = (all_squares - true_probabilities**2).clamp(min=0)
    return (other_squares + (1 - true_probabilities) ** 2).sqrt()
