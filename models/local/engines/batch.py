"""The rows that a model is extending, and a way to hold them when prompts cannot be mixed."""

from typing import Any, Protocol

import torch

from .forward import Forward


class Batch(Protocol):
    size: int  # the most rows that it holds

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        """Whether a row with this prompt can join now."""

    def join(self, prompt: tuple[int, ...]) -> torch.Tensor:
        """Add a row at the end and return its logits. Rows that join one after another share a prefill."""

    def keep(self, rows: list[int]) -> list[int]:
        """Drop the other rows, and return these in their new order."""

    def step(self, tokens: list[int]) -> torch.Tensor:
        """Add one token to each row and return the next logits."""


class PromptBatch:
    """The samples of one prompt at a time, in the model's own cache. Finished rows leave it."""

    def __init__(self, model: Any, size: int) -> None:
        self.size, self._model = size, Forward(model)
        self._prompt: tuple[int, ...] = ()
        self._sources: list[int] = []  # for each row, its row in the cache
        self._cache: Any = None
        self._cached_rows = 0

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        return not self._sources or (prompt == self._prompt and len(self._sources) < self.size)

    def join(self, prompt: tuple[int, ...]) -> torch.Tensor:
        if not self._sources:
            self._cache, self._prompt = None, prompt
            self._first_logits = self._forward([list(prompt)])[0]
            if not hasattr(self._cache, "reorder_cache"):  # it cannot be copied for other rows
                self.size = 1
        self._sources.append(0)
        return self._first_logits

    def keep(self, rows: list[int]) -> list[int]:
        self._sources = [self._sources[row] for row in rows]
        return rows

    def step(self, tokens: list[int]) -> torch.Tensor:
        if self._sources != list(range(self._cached_rows)):
            self._cache.reorder_cache(torch.tensor(self._sources, device=self._model.device))
        self._sources, self._prompt = list(range(len(tokens))), ()
        return self._forward([[token] for token in tokens])

    def _forward(self, rows: list[list[int]]) -> torch.Tensor:
        inputs = torch.tensor(rows, device=self._model.device)
        logits, self._cache = self._model.cached(inputs, self._cache)
        self._cached_rows = len(rows)
        return logits
