"""Continuous batching: rows of any prompts and lengths side by side, each in a slot of one cache."""

import math

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from .attention import OpenModel

# A CPU attends in groups of rows, each only as far as its longest row. On a GPU, fewer kernels matter more.
_CPU_GROUP = 8


class SlotBatch:
    def __init__(self, model: OpenModel, longest: int, most_rows: int, memory: int) -> None:
        self._model = model
        self._lengths: list[int] = []
        self._prefill((0,))
        token_bytes = sum(part.nbytes for part in self._prompt_cache)
        self.size = max(1, min(most_rows, memory // (token_bytes * longest)))
        # Keys and values of each layer in turn, as (slot, head, position, feature).
        self._cache = [
            _zeros((self.size, len(part), longest, part.shape[2]), part) for part in self._prompt_cache
        ]

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        return len(self._lengths) < self.size

    def join(self, prompt: tuple[int, ...]) -> torch.Tensor:
        if prompt != self._prompt:
            self._prefill(prompt)
        for part, filled in zip(self._cache, self._prompt_cache, strict=True):
            part[len(self._lengths), :, : len(prompt)] = filled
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
        self._lengths = [self._lengths[row] for row in order]
        return order

    def step(self, tokens: list[int]) -> torch.Tensor:
        device, count = self._model.device, len(tokens)
        slots, positions = torch.arange(count, device=device), torch.tensor(self._lengths, device=device)
        self._lengths = [length + 1 for length in self._lengths]
        width = _CPU_GROUP if device.type == "cpu" else count
        groups = []
        for first in range(0, count, width):
            rows = slice(first, min(first + width, count))
            span = max(self._lengths[rows])
            unwritten = torch.arange(span, device=device) > positions[rows, None, None, None]
            groups.append((rows, span, torch.where(unwritten, -math.inf, 0.0).to(self._cache[0].dtype)))
        parts = iter(self._cache)

        def attend(
            query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None
        ) -> torch.Tensor:
            keys, values = next(parts), next(parts)
            keys[slots, :, positions], values[slots, :, positions] = key[:, :, 0], value[:, :, 0]
            # Heads that share a key head become its queries, so that the cache is read once and never copied.
            shared = query.reshape(count, key.shape[1], -1, query.shape[3])
            outputs = [
                scaled_dot_product_attention(
                    shared[rows], keys[rows, :, :span], values[rows, :, :span], mask, scale=scale
                )
                for rows, span, mask in groups
            ]
            return torch.cat(outputs).reshape(count, 1, query.shape[1], -1)

        return self._model(torch.tensor(tokens, device=device)[:, None], positions[:, None], attend)[:, -1]

    def _prefill(self, prompt: tuple[int, ...]) -> None:
        self._prompt, self._prompt_cache = prompt, list[torch.Tensor]()

        def attend(
            query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None
        ) -> torch.Tensor:
            self._prompt_cache += [key[0], value[0]]
            output = scaled_dot_product_attention(
                query, key, value, is_causal=True, scale=scale, enable_gqa=True
            )
            return output.transpose(1, 2).contiguous()

        tokens = torch.tensor([prompt], device=self._model.device)
        positions = torch.arange(len(prompt), device=tokens.device)[None]
        self._prompt_logits = self._model(tokens, positions, attend)[0, -1]


def _zeros(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    if like.device.type != "cpu":
        return like.new_zeros(shape)
    # numpy's zeros take no memory and no time until they are touched.
    return torch.from_numpy(np.zeros(math.prod(shape) * like.itemsize, np.uint8)).view(like.dtype).view(shape)
