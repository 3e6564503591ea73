"""Calls any model's forward pass, whichever arguments it takes and whatever it calls its cache."""

import inspect
from typing import Any

import torch
from transformers import DynamicCache, PreTrainedModel

_CACHE_NAMES = ("cache", "cache_params", "past_key_values", "state")


def output_layer(model: Any) -> Any:
    """Some models with a tower leave it to the one inside them. A checkpoint's own code may name none."""
    parts = (part for part in model.modules() if isinstance(part, PreTrainedModel))
    return next((layer for part in parts if (layer := part.get_output_embeddings()) is not None), None)


class Forward:
    def __init__(self, model: Any) -> None:
        self.model, self.device = model, model.device
        self._parameters = inspect.signature(model.forward).parameters

    def uncached(self, tokens: torch.Tensor, keep: int = 1, **inputs: Any) -> torch.Tensor:
        """Return the logits of at least the last `keep` positions, or of all for 0."""
        logits: torch.Tensor = self._call(tokens, False, logits_to_keep=keep, **inputs).logits
        return logits

    def cached(self, tokens: torch.Tensor, cache: Any, **inputs: Any) -> tuple[torch.Tensor, Any]:
        """Return each row's last logits, and the cache. For None, the model starts its own."""
        name = next((name for name in _CACHE_NAMES if name in self._parameters), None)
        if name is None:
            raise TypeError(f"{type(self.model).__name__} keeps no cache, so it cannot generate")
        if cache is None and self.model.config.model_type == "recurrent_gemma":  # it would not return its own
            cache = DynamicCache(config=self.model.config)
        output = self._call(tokens, True, logits_to_keep=1, **{name: cache}, **inputs)
        return output.logits[:, -1], next((output[name] for name in _CACHE_NAMES if name in output), cache)

    def _call(self, tokens: torch.Tensor, use_cache: bool, **inputs: Any) -> Any:
        taken = {name: value for name, value in inputs.items() if name in self._parameters}
        return self.model(tokens, use_cache=use_cache, **taken)
