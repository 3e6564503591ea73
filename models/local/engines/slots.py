"""Continuous batching: rows of any prompts and lengths side by side, each in a slot of one cache.

A layer with a window keeps only that many tokens, in a ring: position p is at index p % width.
"""

import math
from functools import cache

import numpy as np
import torch

from .attention import Attention, Window, additive_mask
from .open_model import OpenModel

# A CPU attends in groups of rows, each only as far as its longest row. On a GPU, fewer kernels matter more.
_CPU_GROUP = 8


class SlotBatch:
    def __init__(self, model: OpenModel, longest: int, most_rows: int, memory: int) -> None:
        self._model, self._longest = model, longest
        self._lengths: list[int] = []
        self._prefill((0,))
        parts = list(zip(self._prompt_cache, self._widths, strict=True))
        row_bytes = sum(part.nbytes * width for part, width in parts)
        row_bytes += sum(state.nbytes for state in self._prompt_states)
        self.size = max(1, min(most_rows, memory // row_bytes))
        # Keys and values of each layer in turn, as (slot, head, position, feature).
        self._cache = [_zeros((self.size, len(part), width, part.shape[2]), part) for part, width in parts]
        self._states = [_zeros((self.size, *state.shape[1:]), state) for state in self._prompt_states]

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        return len(self._lengths) < self.size

    def join(self, prompt: tuple[int, ...]) -> torch.Tensor:
        if prompt != self._prompt:
            self._prefill(prompt)
        slot = len(self._lengths)
        for part, filled in zip(self._cache, self._prompt_cache, strict=True):
            part[slot, :, : len(prompt)] = filled
        for states, state in zip(self._states, self._prompt_states, strict=True):
            states[slot] = state[0]
        self._lengths.append(len(prompt))
        return self._prompt_logits

    def keep(self, rows: list[int]) -> list[int]:
        """The last rows move into the gaps, so that the rows in use stay side by side."""
        staying, moving = set(rows), [row for row in rows if row >= len(rows)]
        order = [slot if slot in staying else moving.pop() for slot in range(len(rows))]
        for slot, row in enumerate(order):
            if slot != row:
                for part in self._cache:
                    part[slot, :, : self._lengths[row]] = part[row, :, : self._lengths[row]]
                for states in self._states:
                    states[slot] = states[row]
        self._lengths = [self._lengths[row] for row in order]
        return order

    def step(self, tokens: list[int]) -> torch.Tensor:
        device, count = self._model.device, len(tokens)
        slots, positions = torch.arange(count, device=device), torch.tensor(self._lengths, device=device)
        self._lengths = [length + 1 for length in self._lengths]
        parts = iter(self._cache)

        @cache
        def layout(
            window: Window | None, dtype: torch.dtype
        ) -> tuple[torch.Tensor, list[tuple[slice, int, torch.Tensor]]]:
            """Where each row writes, and for each group of rows, how far it reads and its mask."""
            width, groups = self._width(window), []
            group_size = _CPU_GROUP if device.type == "cpu" else count
            for first in range(0, count, group_size):
                rows = slice(first, min(first + group_size, count))
                span = min(width, max(self._lengths[rows]))
                newest = positions[rows, None, None, None]
                held = newest - (newest - torch.arange(span, device=device)) % width  # negative if unwritten
                visible = (held >= 0) & window.reaches(newest, held) if window else held >= 0
                groups.append((rows, span, additive_mask(visible, dtype)))
            return positions % width, groups

        def attend(
            attention: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
        ) -> torch.Tensor:
            keys, values = next(parts), next(parts)
            indexes, groups = layout(attention.window, query.dtype)
            keys[slots, :, indexes], values[slots, :, indexes] = key[:, :, 0], value[:, :, 0]
            outputs = [
                attention.masked(query[rows], keys[rows, :, :span], values[rows, :, :span], mask)
                for rows, span, mask in groups
            ]
            return torch.cat(outputs)

        inputs = torch.tensor(tokens, device=device)[:, None]
        return self._model.step(
            inputs, positions[:, None], attend, [states[:count] for states in self._states]
        )

    def _width(self, window: Window | None) -> int:
        return min(window.size, self._longest) if window else self._longest

    def _prefill(self, prompt: tuple[int, ...]) -> None:
        self._prompt, self._prompt_cache, self._widths = prompt, list[torch.Tensor](), list[int]()

        def attend(
            attention: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
        ) -> torch.Tensor:
            width = self._width(attention.window)
            for part in (key[0], value[0]):
                self._prompt_cache.append(
                    part[:, -width:].roll(len(prompt), 1) if len(prompt) > width else part
                )
                self._widths.append(width)
            return attention.causal(query, key, value)

        tokens = torch.tensor([prompt], device=self._model.device)
        logits, self._prompt_states = self._model.prefill(tokens, attend)
        self._prompt_logits = logits[0]


def _zeros(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    # numpy's zeros take no memory and no time until they are touched.
    return torch.from_numpy(np.zeros(math.prod(shape) * like.itemsize, np.uint8)).view(like.dtype).view(shape)
