"""Continuous batching in the model's own cache and attention, with the rows padded on the left.

Each prompt is run alone, so no padding is ever computed, and its cache is then merged into the batch's.
"""

from itertools import groupby
from operator import itemgetter
from typing import Any

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from .forward import Forward
from .states import attention_layers, find_states


class PaddedBatch:
    def __init__(self, model: Any, max_length: int, max_rows: int, memory: int) -> None:
        """`memory` is the most bytes that the cache may take."""
        self._forward = Forward(model)
        self._lengths: list[int] = []
        self._sources: list[tuple[Any, int]] = []  # for each row, the cache that holds it and its row there
        self._sources_after_step: list[tuple[Any, int]] = []  # if it still equals that, no merge is needed
        self._prefill((0,))  # one token shows the size of what the model caches
        layers = attention_layers(self._prompt_cache)
        row_bytes = max_length * sum(layer.keys.nbytes + layer.values.nbytes for layer in layers)
        row_bytes += sum(state.get().nbytes for state in find_states(self._prompt_cache))
        self.size = max(1, min(max_rows, memory // (2 * row_bytes)))  # a merge holds each row twice

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        return len(self._lengths) < self.size

    def add(self, prompt: tuple[int, ...]) -> torch.Tensor:
        if prompt != self._prompt:
            self._prefill(prompt)
        self._sources.append((self._prompt_cache, 0))
        self._lengths.append(len(prompt))
        return self._prompt_logits

    def keep(self, rows: list[int]) -> list[int]:
        self._sources = [self._sources[row] for row in rows]
        self._lengths = [self._lengths[row] for row in rows]
        return rows

    def step(self, tokens: list[int]) -> torch.Tensor:
        device = self._forward.device
        width = max(self._lengths)
        if self._sources == self._sources_after_step:
            cache, _ = self._sources[0]
        else:
            cache = self._merge(width)
        positions = torch.tensor(self._lengths, device=device)[:, None]
        mask = (torch.arange(width + 1, device=device) >= width - positions).long()
        inputs = torch.tensor(tokens, device=device)[:, None]
        logits, cache = self._forward.cached(inputs, cache, position_ids=positions, attention_mask=mask)
        self._sources_after_step = [(cache, row) for row in range(len(tokens))]
        self._sources = list(self._sources_after_step)
        self._lengths = [length + 1 for length in self._lengths]
        return logits

    def _prefill(self, prompt: tuple[int, ...]) -> None:
        tokens = torch.tensor([prompt], device=self._forward.device)
        logits, self._prompt_cache = self._forward.cached(
            tokens, None, attention_mask=torch.ones_like(tokens)
        )
        self._prompt = prompt
        self._prompt_logits = logits[0]

    def _merge(self, width: int) -> Any:
        """Gather all rows into the first one's cache, as if each had been padded to `width` tokens."""
        self._prompt = ()  # its cache may be the one that is overwritten
        caches = []
        rows = []  # per cache, the indexes of its rows that are in the batch
        for cache, sources in groupby(self._sources, itemgetter(0)):
            caches.append(cache)
            rows.append(torch.tensor([row for _, row in sources], device=self._forward.device))
        for layers in zip(*map(attention_layers, caches), strict=True):
            merged = layers[0]
            kept_length = width
            if merged.is_sliding:
                merged.cumulative_length = width
                kept_length = min(width, merged.sliding_window - 1)
            for name in ("keys", "values"):
                parts = [getattr(layer, name)[indexes] for layer, indexes in zip(layers, rows, strict=True)]
                # If the longest row has left, the padding is negative, and cuts off what no row needs.
                padded = [pad(part, (0, 0, kept_length - part.shape[2], 0)) for part in parts]
                setattr(merged, name, torch.cat(padded))
        for states in zip(*map(find_states, caches), strict=True):
            parts = [state.get()[indexes] for state, indexes in zip(states, rows, strict=True)]
            # States that grow with the text, such as a sparse attention's index, are filled from the left.
            states[0].put(pad_sequence([row for part in parts for row in part], batch_first=True))
        return caches[0]
