"""The attention of one layer: scaled dot products, with any window, cap on the scores, and sinks."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.functional import scaled_dot_product_attention

# What no fused kernel does is done for some queries at a time, so that long texts fit in memory.
_QUERIES_AT_ONCE = {"cpu": 256, "cuda": 2048}
_SCORES_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 27}


@dataclass(frozen=True)
class Window:
    """A token sees the last `size` tokens, or those of its own chunk of that size."""

    size: int
    is_chunk: bool

    def reaches(self, query_positions: torch.Tensor, key_positions: torch.Tensor) -> torch.Tensor:
        """Whether each key is recent enough for each query."""
        if self.is_chunk:
            return key_positions >= query_positions - query_positions % self.size
        return key_positions > query_positions - self.size

    def __getitem__(self, queries: Any) -> Self:
        """The model holds this in place of a mask, and may cut that down to its last queries."""
        return self


def additive_mask(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.where(visible, 0.0, -torch.inf).to(dtype)


@dataclass(frozen=True)
class Attention:
    """Takes query, key and value as (row, head, position, feature); gives (row, position, head, feature)."""

    scale: float
    window: Window | None
    softcap: float | None
    sinks: torch.Tensor | None  # for each head, a score that takes its share of the softmax and has no value

    def causal(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """The keys are those of a text from its start, and the queries those of its last tokens."""
        length = key.shape[2]
        first_query = length - query.shape[2]
        reach = self.window.size if self.window else length
        if self._is_fused and reach >= length and not first_query:
            return self._fused(query, key, value, None).transpose(1, 2).contiguous()
        positions, outputs = torch.arange(length, device=key.device), []
        step = _QUERIES_AT_ONCE[key.device.type]
        for start in range(first_query, length, step):
            seen = slice(max(0, start - reach + 1), start + step)
            asking = positions[start : start + step, None]
            visible = positions[seen] <= asking
            if self.window:
                visible &= self.window.reaches(asking, positions[seen])
            queries = query[:, :, start - first_query : start - first_query + step]
            mask = additive_mask(visible, query.dtype)
            outputs.append(self.masked(queries, key[:, :, seen], value[:, :, seen], mask))
        return torch.cat(outputs, 1)

    def masked(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        """The mask is added to the scores. It is the same for all heads, and must hold the window."""
        if self._is_fused:
            return self._fused(query, key, value, mask).transpose(1, 2)
        rows, heads = query.shape[:2]
        step = max(1, _SCORES_AT_ONCE[key.device.type] // (rows * heads * key.shape[2]))
        outputs = [
            self._explicit(queries, key, value, mask_rows).transpose(1, 2)
            for queries, mask_rows in zip(
                torch.split(query, step, 2), torch.split(mask, step, -2), strict=True
            )
        ]
        return torch.cat(outputs, 1)

    @property
    def _is_fused(self) -> bool:
        return self.softcap is None and self.sinks is None

    def _fused(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None
    ) -> torch.Tensor:
        if query.shape[2] == 1:
            output = scaled_dot_product_attention(
                _by_key_head(query, key), key, value, mask, scale=self.scale
            )
            return output.reshape(*query.shape[:3], -1)
        group = query.shape[1] // key.shape[1]
        if key.is_cuda and group > 1:  # there, not every fused kernel takes grouped heads
            key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
        return scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None, scale=self.scale, enable_gqa=True
        )

    def _explicit(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        scores = (_by_key_head(query, key) @ key.mT).view(*query.shape[:3], -1).float().mul_(self.scale)
        if self.softcap is not None:
            scores.div_(self.softcap).tanh_().mul_(self.softcap)
        weights = scores.add_(mask).softmax(-1)
        if self.sinks is not None:
            weights *= (scores.logsumexp(-1, keepdim=True) - self.sinks.view(-1, 1, 1)).sigmoid()
        return (_by_key_head(weights.to(value.dtype), key) @ value).view(*query.shape[:3], -1)


def _by_key_head(by_head: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """Heads that share a key head become its queries, so that the keys are read once and never copied."""
    return by_head.reshape(*key.shape[:2], -1, by_head.shape[3])
