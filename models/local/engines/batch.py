"""The sequences that the transformers engine is extending, one per row. `batch_choice` picks the kind."""

from typing import Protocol

import torch


class Batch(Protocol):
    size: int  # the most rows that it holds

    def accepts(self, prompt: tuple[int, ...]) -> bool:
        """Whether a row with this prompt can be added now."""

    def add(self, prompt: tuple[int, ...]) -> torch.Tensor:
        """Add a row at the end and return its logits. Consecutive rows with one prompt share a prefill."""

    def keep(self, rows: list[int]) -> list[int]:
        """Drop all other rows. Return the old indexes of the kept rows, in their new order."""

    def step(self, tokens: list[int]) -> torch.Tensor:
        """Append one token to every row, and return the next logits."""
