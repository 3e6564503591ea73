"""Runs a transformers model with an attention function from the caller, who keeps the KV cache and masks."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from .attention import Attention, Window
from .forward import Forward
from .states import State, attention_layers, find_states, has_rows

# Takes a layer's attention settings and its query, key and value, and returns the attention's output.
type Attend = Callable[[Attention, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]

# Layer types that are known to work. Others may attend sparsely in long texts, which a short probe misses.
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention", "hybrid", "hybrid_sliding"}
_OTHER_LAYERS = {"linear_attention", "conv", "mamba", "moe", "mlp"}


class Unsupported(Exception):
    """The model's attention does something that `Attention` cannot."""


class CustomAttentionModel:
    def __init__(self, model: Any) -> None:
        layer_types = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
        if layer_types - _ATTENTION_LAYERS - _OTHER_LAYERS:
            raise Unsupported
        self.model = model
        self.device = model.device
        self._forward = Forward(model)
        self._attend: Attend = Attention.causal
        self._positions = torch.zeros((1, 1), dtype=torch.long, device=self.device)
        name = f"stagewise_{id(self)}"
        AttentionInterface.register(name, self._attention)
        AttentionMaskInterface.register(name, _window_as_mask)
        model.config._attn_implementation = name
        self._find_states()
        self.is_recurrent = bool(self._idle_states)

    def __call__(
        self, tokens: torch.Tensor, positions: torch.Tensor, attend: Attend, keep: int = 1
    ) -> torch.Tensor:
        """Run texts from their start. Return the logits of the last `keep` positions, or of all for 0."""
        return self._forward.uncached(tokens, keep, **self._prepare(positions, attend))

    def prefill(self, tokens: torch.Tensor, attend: Attend) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Return the last logits of a prompt, and the recurrent states after it."""
        positions = torch.arange(tokens.shape[1], device=self.device)[None]
        if not self.is_recurrent:
            return self(tokens, positions, attend)[:, -1], []
        for state, idle in zip(self._module_states, self._idle_states, strict=False):
            state.put(torch.zeros_like(idle))
        logits, cache = self._forward.cached(tokens, None, **self._prepare(positions, attend))
        return logits, [state.get() for state in (*self._module_states, *find_states(cache))]

    def step(
        self, tokens: torch.Tensor, positions: torch.Tensor, attend: Attend, states: list[torch.Tensor]
    ) -> torch.Tensor:
        """Return the logits after one more token in each row, and update the rows' states in place."""
        if not self.is_recurrent:
            return self(tokens, positions, attend)[:, -1]
        for state, tensor in zip(self._states, states, strict=True):
            state.put(tensor)
        logits, _ = self._forward.cached(tokens, self._cache, **self._prepare(positions, attend))
        for state, tensor, idle in zip(self._states, states, self._idle_states, strict=True):
            if state.get() is not tensor:  # the model has replaced the tensor instead of updating it
                tensor.copy_(state.get())
            state.put(idle)  # or the model would keep the batch's memory alive
        return logits

    def _find_states(self) -> None:
        """Run one token, to find the model's recurrent states and to get a cache that is ready to decode."""
        attend_calls = 0

        def attend(attention: Attention, *inputs: torch.Tensor) -> torch.Tensor:
            nonlocal attend_calls
            attend_calls += 1
            return attention.causal(*inputs)

        attributes_before = {module: dict(vars(module)) for module in self.model.modules()}
        inputs = self._prepare(self._positions, attend)
        _, self._cache = self._forward.cached(torch.ones_like(self._positions), None, **inputs)
        if attend_calls < len(attention_layers(self._cache)):  # some layers bypass our attention function
            raise Unsupported
        if attend_calls:  # keys and values go straight on to `attend`, which keeps them
            self._cache.update = lambda key, value, *_, **__: (key, value)
        # RecurrentGemma keeps its states in its modules.
        self._module_states: list[State] = []
        for module, old_attributes in attributes_before.items():
            for name, value in vars(module).items():
                if has_rows(value) and value is not old_attributes.get(name):
                    self._module_states.append(State(vars(module), name))
        self._states = [*self._module_states, *find_states(self._cache)]
        self._idle_states = [state.get() for state in self._states]

    def _prepare(self, positions: torch.Tensor, attend: Attend) -> dict[str, torch.Tensor]:
        """Set up the next forward pass, and return its keyword arguments."""
        self._positions = positions
        self._attend = attend
        # Without a padding mask, transformers would search the positions for packed texts.
        return {"position_ids": positions, "attention_mask": torch.ones_like(positions)}

    def _attention(
        self,
        module: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attention_mask: Any = None,
        **options: Any,
    ) -> tuple[torch.Tensor, None]:
        if not isinstance(attention_mask, Window | None) or options.get("position_bias") is not None:
            raise Unsupported
        if getattr(module, "attn_temperature_tuning", False) and not module.use_rope:
            # Llama 4 has scaled each query for its index in this call, which here is not its position.
            indexes = torch.arange(query.shape[2], device=self.device)
            correction = _temperature(module, self._positions) / _temperature(module, indexes)
            query = (query * correction[:, None, :, None]).to(query.dtype)
        scale = options.get("scaling") or query.shape[3] ** -0.5
        attention = Attention(scale, attention_mask, options.get("softcap"), options.get("s_aux"))
        return self._attend(attention, query, key, value), None


def _window_as_mask(
    config: Any, local_size: int | None = None, use_vmap: bool = False, **_: Any
) -> Window | None:
    """Replaces transformers' mask function. The model passes the result to its layers as their mask."""
    if use_vmap:  # transformers sets this for a model with a custom mask pattern
        raise Unsupported
    if local_size is None:
        return None
    return Window(local_size, is_chunk=local_size == getattr(config, "attention_chunk_size", None))


def _temperature(module: Any, positions: torch.Tensor) -> torch.Tensor:
    scales: torch.Tensor = 1 + module.attn_scale * ((positions + 1) // module.floor_scale).log1p()
    return scales
