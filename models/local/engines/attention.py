"""The attention of one layer: scaled dot products, with any window, cap on the scores, and sinks."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.functional import scaled_dot_product_attention

# Masks and explicit scores are built for a limited number of queries at a time, so that long texts fit.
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
        """The model takes this object for a mask, and may slice it. A window is the same for all queries."""
        return self


def additive_mask(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Return what to add to the scores: 0 where a key is visible, and minus infinity elsewhere."""
    return torch.where(visible, 0.0, -torch.inf).to(dtype)


@dataclass(frozen=True)
class Attention:
    """Takes query, key and value as (row, head, position, feature); gives (row, position, head, feature)."""

    scale: float
    window: Window | None
    softcap: float | None
    sinks: torch.Tensor | None  # for each head, a score that takes its share of the softmax and has no value

    def causal(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """The keys are those of a whole text, and the queries those of its last tokens."""
        length = key.shape[2]
        first_query = length - query.shape[2]
        reach = self.window.size if self.window else length
        if self._is_fused and reach >= length and first_query == 0:
            return self._fused(query, key, value, None).transpose(1, 2).contiguous()
        positions = torch.arange(length, device=key.device)
        step = _QUERIES_AT_ONCE[key.device.type]
        outputs = []
        for start in range(first_query, length, step):
            in_reach = slice(max(0, start - reach + 1), start + step)
            query_positions = positions[start : start + step, None]
            visible = positions[in_reach] <= query_positions
            if self.window:
                visible &= self.window.reaches(query_positions, positions[in_reach])
            queries = query[:, :, start - first_query : start - first_query + step]
            mask = additive_mask(visible, query.dtype)
            outputs.append(self.masked(queries, key[:, :, in_reach], value[:, :, in_reach], mask))
        return torch.cat(outputs, 1)

    def masked(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        """The mask is added to the scores. It is the same for all heads, and must hold the window."""
        if self._is_fused:
            return self._fused(query, key, value, mask).transpose(1, 2)
        rows, heads = query.shape[:2]
        step = max(1, _SCORES_AT_ONCE[key.device.type] // (rows * heads * key.shape[2]))
        outputs = []
        for queries, mask_rows in zip(torch.split(query, step, 2), torch.split(mask, step, -2), strict=True):
            outputs.append(self._explicit(queries, key, value, mask_rows).transpose(1, 2))
        return torch.cat(outputs, 1)

    @property
    def _is_fused(self) -> bool:
        return self.softcap is None and self.sinks is None

    def _fused(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None
    ) -> torch.Tensor:
        if query.shape[2] == 1:
            output = scaled_dot_product_attention(
                _group_by_key_head(query, key), key, value, mask, scale=self.scale
            )
            return output.reshape(*query.shape[:3], -1)
        group = query.shape[1] // key.shape[1]
        if key.is_cuda and group > 1:  # there, not every fused kernel takes grouped heads
            key = key.repeat_interleave(group, 1)
            value = value.repeat_interleave(group, 1)
        return scaled_dot_product_attention(
            query, key, value, mask, is_causal=mask is None, scale=self.scale, enable_gqa=True
        )

    def _explicit(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        """Attention step by step, for caps and sinks, which torch's fused kernel lacks."""
        scores = _group_by_key_head(query, key) @ key.mT
        scores = scores.view(*query.shape[:3], -1).float().mul_(self.scale)
        if self.softcap is not None:
            scores.div_(self.softcap).tanh_().mul_(self.softcap)
        weights = scores.add_(mask).softmax(-1)
        if self.sinks is not None:  # scale down by the share that the sinks leave
            weights *= (scores.logsumexp(-1, keepdim=True) - self.sinks.view(-1, 1, 1)).sigmoid()
        return (_group_by_key_head(weights.to(value.dtype), key) @ value).view(*query.shape[:3], -1)


def _group_by_key_head(by_query_head: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """Reshape query heads that share a key head into more queries of it, so that no key is copied."""
    return by_query_head.reshape(*key.shape[:2], -1, by_query_head.shape[3])
