"""Runs many sequences in one forward pass, with no padding and with every shared prefix computed once.

The sequences form a prefix tree, whose tokens are laid out depth first in one row. Token i then sees token j
exactly if j <= i < subtree_ends[j].
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import Prefix

from ....schemas.generation import Span
from .attention import Attention, Window, additive_mask
from .custom_attention import CustomAttentionModel

Indexes = NDArray[np.int64]
# Attention runs on blocks of about this many tokens. A CPU pays for masked scores, and a GPU for each kernel.
_BLOCK_TOKENS = {"cpu": 128, "cuda": 1024}
# Sharing a prefix needs a mask, which is slower than plain causal attention. So a prefix that is less than
# this part of its sequence, such as only BOS, is computed again.
_MIN_SHARED_FRACTION = 1 / 32

shared_length: Callable[[Sequence[int], Sequence[int]], int] = Prefix.similarity


class ForwardPass(NamedTuple):
    """One call of the model, planned for a list of spans."""

    run: Callable[[], torch.Tensor]
    positions: list[Indexes]  # per span, where in the flattened output its scored tokens are predicted


class _Layout(NamedTuple):
    """A prefix tree as one row of tokens. The row starts with the cached tokens."""

    tokens: list[int]
    positions: list[int]  # of the tokens within their sequences
    subtree_ends: Indexes
    branch_starts: list[int]  # per sequence, the index of its first token that is not shared
    paths: dict[int, Indexes]  # by span, the indexes of its input tokens


class _Block(NamedTuple):
    queries: slice  # indexes among the tokens that are not cached
    keys: slice | torch.Tensor  # indexes among all tokens
    visible: torch.Tensor | None  # (query, key); None means plain causal attention


class PrefixTree:
    """Keeps the KV cache of the last span's context, since the next batch often has the same shots."""

    def __init__(self, model: CustomAttentionModel) -> None:
        self._model = model
        self._cached_tokens: tuple[int, ...] = ()
        self._cache: list[torch.Tensor] = []  # the first layer's keys, its values, the second layer's keys...

    def clear_cache(self) -> None:
        self._cached_tokens = ()
        self._cache = []

    def plan(self, spans: Sequence[Span]) -> ForwardPass:
        cached_length = self._usable_cache_length(spans)
        layout = _lay_out(spans, self._cached_tokens[:cached_length])
        blocks = self._split_into_blocks(layout, cached_length)
        positions = self._tensor(np.array(layout.positions))
        max_length = max(layout.positions) + 1

        last_span = spans[-1]
        tokens_to_cache = last_span.tokens[: last_span.start - 1]
        indexes_to_cache = self._tensor(layout.paths[len(spans) - 1][: len(tokens_to_cache)])

        @cache  # layers with the same window share their masks
        def block_masks(window: Window | None, dtype: torch.dtype) -> list[torch.Tensor | None]:
            masks: list[torch.Tensor | None] = []
            for queries, keys, visible in blocks:
                if visible is None:
                    masks.append(None)
                    continue
                if window and window.size < max_length:
                    query_positions = positions[cached_length:][queries, None]
                    visible = visible & window.reaches(query_positions, positions[keys])
                masks.append(additive_mask(visible, dtype))
            return masks

        def run() -> torch.Tensor:
            old_cache = iter(self._cache)
            self._cached_tokens = tokens_to_cache
            self._cache = []

            def attend(
                attention: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
            ) -> torch.Tensor:
                if cached_length:
                    key = torch.cat([next(old_cache)[:, :, :cached_length], key], 2)
                    value = torch.cat([next(old_cache)[:, :, :cached_length], value], 2)
                self._cache += [key[:, :, indexes_to_cache], value[:, :, indexes_to_cache]]
                outputs = []
                for block, mask in zip(blocks, block_masks(attention.window, query.dtype), strict=True):
                    inputs = query[:, :, block.queries], key[:, :, block.keys], value[:, :, block.keys]
                    if mask is None:
                        outputs.append(attention.causal(*inputs))
                    else:
                        outputs.append(attention.masked(*inputs, mask))
                return torch.cat(outputs, 1)

            new_tokens = self._tensor(np.array([layout.tokens[cached_length:]]))
            return self._model(new_tokens, positions[None, cached_length:], attend, keep=0)

        output_positions = [
            layout.paths[index][span.start - 1 :] - cached_length for index, span in enumerate(spans)
        ]
        return ForwardPass(run, output_positions)

    def _usable_cache_length(self, spans: Sequence[Span]) -> int:
        """Return how many cached tokens all spans can use.

        A token that predicts a scored one must be run, because the cache has no hidden states.
        """
        length = min(min(shared_length(self._cached_tokens, span.tokens), span.start - 1) for span in spans)
        longest = max(len(span.tokens) for span in spans)
        return length if length >= _MIN_SHARED_FRACTION * longest else 0

    def _split_into_blocks(self, layout: _Layout, cached_length: int) -> list[_Block]:
        """Group whole branches into blocks, and find the keys that every block sees."""
        ends = layout.subtree_ends
        block_starts = [cached_length]
        for branch_start, branch_end in pairwise([*layout.branch_starts, len(layout.tokens)]):
            overflows = branch_end - block_starts[-1] > _BLOCK_TOKENS[self._model.device.type]
            if overflows and branch_start > block_starts[-1]:
                block_starts.append(branch_start)

        blocks = []
        for start, stop in pairwise(sorted({*block_starts, len(layout.tokens)})):
            queries = slice(start - cached_length, stop - cached_length)
            inside = np.arange(start, stop)
            ancestors = np.flatnonzero(ends[:start] > start)
            if len(ancestors) == 0 and ends[inside].min() >= stop:  # the block is one plain sequence
                blocks.append(_Block(queries, slice(start, stop), visible=None))
            else:
                keys = np.concatenate([ancestors, inside])
                visible = (keys <= inside[:, None]) & (inside[:, None] < ends[keys])
                blocks.append(_Block(queries, self._tensor(keys), self._tensor(visible)))
        return blocks

    def _tensor(self, values: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(values).to(self._model.device)


def _lay_out(spans: Sequence[Span], cached_tokens: tuple[int, ...]) -> _Layout:
    """Visit the spans in sorted order, in which a span shares the most with the one before it."""
    tokens = list(cached_tokens)
    positions = list(range(len(cached_tokens)))
    subtree_ends = np.zeros(len(cached_tokens) + sum(len(span.tokens) for span in spans), np.int64)
    branch_starts = []
    paths: dict[int, Indexes] = {}

    previous_inputs = cached_tokens
    path = np.arange(len(cached_tokens))
    for index in sorted(range(len(spans)), key=lambda index: spans[index].tokens[:-1]):
        inputs = spans[index].tokens[:-1]
        shared = shared_length(previous_inputs, inputs)
        if not cached_tokens and shared < _MIN_SHARED_FRACTION * len(inputs):
            shared = 0
        branch_start = len(tokens)
        branch_starts.append(branch_start)
        tokens += inputs[shared:]
        positions += range(shared, len(inputs))
        path = np.concatenate([path[:shared], np.arange(branch_start, len(tokens))])
        paths[index] = path
        subtree_ends[path] = len(tokens)
        previous_inputs = inputs
    return _Layout(tokens, positions, subtree_ends, branch_starts, paths)
