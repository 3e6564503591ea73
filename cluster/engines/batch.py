"""The rows that a model is extending, and a way to hold them that works with any architecture."""

import inspect
from typing import Any, Protocol

import torch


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
        self.size, self._model = size, model
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = next(
            name for name in ("cache", "cache_params", "past_key_values") if name in parameters
        )
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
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
        output = self._model(inputs, use_cache=True, **{self._cache_name: self._cache}, **self._options)
        self._cache = next(value for value in output.values() if hasattr(value, "reorder_cache"))
        self._cached_rows = len(rows)
        logits: torch.Tensor = output.logits[:, -1]
        return logits
