"""Finds what a model remembers of each row: keys and values, and other states such as a Mamba layer's."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedConfig


class State(NamedTuple):
    """A reference to one of a model's state tensors, which has one entry per row on its first axis."""

    holder: Any  # a dict or a list
    key: Any

    def get(self) -> torch.Tensor:
        tensor: torch.Tensor = self.holder[self.key]
        return tensor

    def put(self, tensor: torch.Tensor) -> None:
        self.holder[self.key] = tensor


def has_rows(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim > 1  # a counter has fewer axes


def attention_layers(cache: Any) -> list[Any]:
    """Return the layers of a cache that hold keys and values."""
    return [layer for layer in getattr(cache, "layers", ()) if getattr(layer, "keys", None) is not None]


def find_states(cache: Any) -> Iterator[State]:
    """Yield all but the keys and values, in an order that is the same for every cache of a model."""
    holder = cache if isinstance(cache, dict | list) else getattr(cache, "__dict__", {})
    entries = list(enumerate(holder)) if isinstance(holder, list) else list(holder.items())
    for key, value in entries:
        if key in ("keys", "values") or isinstance(value, PreTrainedConfig | type):
            continue
        if has_rows(value):
            yield State(holder, key)
            continue
        if isinstance(value, tuple):  # so that its items can be replaced
            holder[key] = list(value)
        yield from find_states(holder[key])
