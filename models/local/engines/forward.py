"""Calls any model's forward pass, whichever arguments it takes and whatever it calls its cache."""

import inspect
from typing import Any

import torch
from transformers import DynamicCache, PreTrainedModel

_CACHE_NAMES = ("cache", "cache_params", "past_key_values", "state")


def output_layer(model: Any) -> Any:
    """Return the layer that makes logits, or None if a checkpoint's own code names none.

    In some multimodal models, only the text model inside has it.
    """
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            layer = module.get_output_embeddings()
            if layer is not None:
                return layer
    return None


class Forward:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.device = model.device
        self._parameters = inspect.signature(model.forward).parameters

    def uncached(self, tokens: torch.Tensor, keep: int = 1, **inputs: Any) -> torch.Tensor:
        """Return the logits of at least the last `keep` positions, or of all for 0."""
        logits: torch.Tensor = self._call(tokens, use_cache=False, logits_to_keep=keep, **inputs).logits
        return logits

    def cached(self, tokens: torch.Tensor, cache: Any, **inputs: Any) -> tuple[torch.Tensor, Any]:
        """Return each row's last logits, and the cache. If `cache` is None, the model starts one."""
        name = next((name for name in _CACHE_NAMES if name in self._parameters), None)
        if name is None:
            raise TypeError(f"{type(self.model).__name__} keeps no cache, so it cannot generate")
        # RecurrentGemma does not return a cache that it has started itself.
        if cache is None and self.model.config.model_type == "recurrent_gemma":
            cache = DynamicCache(config=self.model.config)
        output = self._call(tokens, use_cache=True, logits_to_keep=1, **{name: cache}, **inputs)
        new_cache = next((output[name] for name in _CACHE_NAMES if name in output), cache)
        return output.logits[:, -1], new_cache

    def _call(self, tokens: torch.Tensor, use_cache: bool, **inputs: Any) -> Any:
        accepted = {name: value for name, value in inputs.items() if name in self._parameters}
        return self.model(tokens, use_cache=use_cache, **accepted)
