"""Continuous batching with our own attention: rows of any prompts and lengths, in the slots of one KV cache.

A layer with a sliding window keeps only that many tokens, in a ring: position p is at index p % width.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from .attention import Attention, Window, additive_mask
from .custom_attention import CustomAttentionModel

# A CPU attends in groups of this many rows, and reads the cache only as far as a group's longest row.
# On a GPU, fewer kernels matter more, so all rows form one group.
_CPU_GROUP_ROWS = 8


class _RowGroup(NamedTuple):
    rows: slice
    length: int  # how much of the cache it reads
    mask: torch.Tensor


class SlotBatch:
    def __init__(self, model: CustomAttentionModel, max_length: int, max_rows: int, memory: int) -> None:
        """`memory` is the most bytes that the cache may take."""
        self._model = model
        self._max_length = max_length
        self._lengths: list[int] = []
        self._prefill((0,))  # one token shows the shapes of what the model caches
        tensors_and_widths = list(zip(self._prompt_cache, self._widths, strict=True))
        row_bytes = sum(tensor.nbytes * width for tensor, width in tensors_and_widths)
        row_bytes += sum(state.nbytes for state in self._prompt_states)
        self.size = max(1, min(max_rows, memory // row_bytes))
        # The first layer's keys, its values, the second layer's keys..., as (slot, head, position, feature).
        self._cache = []
        for tensor, width in tensors_and_widths:
            heads, _, features = tensor.shape
            self._cache.append(_zeros((self.size, heads, width, features), like=tensor))
        self._states = [_zeros((self.size, *state.shape[1:]), like=state) for state in self._prompt_states]

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        return len(self._lengths) < self.size

    def add(self, prompt: tuple[int, ...]) -> torch.Tensor:
        if prompt != self._prompt:
            self._prefill(prompt)
        slot = len(self._lengths)
        for tensor, prompt_tensor in zip(self._cache, self._prompt_cache, strict=True):
            tensor[slot, :, : len(prompt)] = prompt_tensor
        for state, prompt_state in zip(self._states, self._prompt_states, strict=True):
            state[slot] = prompt_state[0]
        self._lengths.append(len(prompt))
        return self._prompt_logits

    def keep(self, rows: list[int]) -> list[int]:
        """The last rows move into the gaps, so that the slots in use stay contiguous."""
        kept = set(rows)
        rows_to_move = [row for row in rows if row >= len(rows)]
        new_order = [slot if slot in kept else rows_to_move.pop() for slot in range(len(rows))]
        for slot, row in enumerate(new_order):
            if slot != row:
                length = self._lengths[row]
                for tensor in self._cache:
                    tensor[slot, :, :length] = tensor[row, :, :length]
                for state in self._states:
                    state[slot] = state[row]
        self._lengths = [self._lengths[row] for row in new_order]
        return new_order

    def step(self, tokens: list[int]) -> torch.Tensor:
        device = self._model.device
        slots = torch.arange(len(tokens), device=device)
        positions = torch.tensor(self._lengths, device=device)
        self._lengths = [length + 1 for length in self._lengths]
        cache_tensors = iter(self._cache)

        @cache  # layers with the same window share the result
        def plan_layer(window: Window | None, dtype: torch.dtype) -> tuple[torch.Tensor, list[_RowGroup]]:
            write_indexes = positions % self._width(window)
            return write_indexes, self._row_groups(positions, window, dtype)

        def attend(
            attention: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
        ) -> torch.Tensor:
            keys = next(cache_tensors)
            values = next(cache_tensors)
            write_indexes, groups = plan_layer(attention.window, query.dtype)
            keys[slots, :, write_indexes] = key[:, :, 0]
            values[slots, :, write_indexes] = value[:, :, 0]
            outputs = [
                attention.masked(query[rows], keys[rows, :, :length], values[rows, :, :length], mask)
                for rows, length, mask in groups
            ]
            return torch.cat(outputs)

        inputs = torch.tensor(tokens, device=device)[:, None]
        states = [state[: len(tokens)] for state in self._states]
        return self._model.step(inputs, positions[:, None], attend, states)

    def _row_groups(
        self, positions: torch.Tensor, window: Window | None, dtype: torch.dtype
    ) -> list[_RowGroup]:
        """`positions` are those of the rows' newest tokens."""
        device = self._model.device
        row_count = len(positions)
        group_size = _CPU_GROUP_ROWS if device.type == "cpu" else row_count
        width = self._width(window)
        groups = []
        for first_row in range(0, row_count, group_size):
            rows = slice(first_row, min(first_row + group_size, row_count))
            length = min(width, max(self._lengths[rows]))
            newest = positions[rows, None, None, None]
            # The position of the token at every index of the ring. It is negative where none is written yet.
            key_positions = newest - (newest - torch.arange(length, device=device)) % width
            visible = key_positions >= 0
            if window:
                visible &= window.reaches(newest, key_positions)
            groups.append(_RowGroup(rows, length, additive_mask(visible, dtype)))
        return groups

    def _width(self, window: Window | None) -> int:
        """Return how many tokens a layer with this window caches per row."""
        return min(window.size, self._max_length) if window else self._max_length

    def _prefill(self, prompt: tuple[int, ...]) -> None:
        self._prompt = prompt
        self._prompt_cache: list[torch.Tensor] = []
        self._widths: list[int] = []

        def attend(
            attention: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
        ) -> torch.Tensor:
            width = self._width(attention.window)
            for tensor in (key[0], value[0]):
                if len(prompt) > width:  # keep the last tokens, at their indexes in the ring
                    tensor = tensor[:, -width:].roll(len(prompt), 1)
                self._prompt_cache.append(tensor)
                self._widths.append(width)
            return attention.causal(query, key, value)

        tokens = torch.tensor([prompt], device=self._model.device)
        logits, self._prompt_states = self._model.prefill(tokens, attend)
        self._prompt_logits = logits[0]


def _zeros(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    # numpy's zeros take no memory and no time until they are touched.
    zero_bytes = np.zeros(math.prod(shape) * like.itemsize, np.uint8)
    return torch.from_numpy(zero_bytes).view(like.dtype).view(shape)
