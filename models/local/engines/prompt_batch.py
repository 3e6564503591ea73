"""The batch for a model that cannot mix prompts: the samples of one prompt at a time."""

from typing import Any

import torch

from .forward import Forward


class PromptBatch:
    """Uses the model's own cache. Finished rows leave it."""

    def __init__(self, model: Any, size: int) -> None:
        self.size = size
        self._forward = Forward(model)
        self._prompt: tuple[int, ...] = ()  # empty after the first step, when no more rows can be added
        self._cache: Any = None
        self._cache_size = 0
        self._cache_rows: list[int] = []  # for every row of the batch, its row in the cache

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        if not self._cache_rows:
            return True
        return prompt == self._prompt and len(self._cache_rows) < self.size

    def add(self, prompt: tuple[int, ...]) -> torch.Tensor:
        if not self._cache_rows:
            self._cache = None
            self._prompt = prompt
            self._prompt_logits = self._run([list(prompt)])[0]
            if not hasattr(self._cache, "reorder_cache"):  # it cannot be copied for other rows
                self.size = 1
        self._cache_rows.append(0)
        return self._prompt_logits

    def keep(self, rows: list[int]) -> list[int]:
        self._cache_rows = [self._cache_rows[row] for row in rows]
        return rows

    def step(self, tokens: list[int]) -> torch.Tensor:
        if self._cache_rows != list(range(self._cache_size)):
            self._cache.reorder_cache(torch.tensor(self._cache_rows, device=self._forward.device))
        self._cache_rows = list(range(len(tokens)))
        self._prompt = ()
        return self._run([[token] for token in tokens])

    def _run(self, rows: list[list[int]]) -> torch.Tensor:
        inputs = torch.tensor(rows, device=self._forward.device)
        logits, self._cache = self._forward.cached(inputs, self._cache)
        self._cache_size = len(rows)
        return logits
