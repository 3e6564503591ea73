"""Runs a model with an attention function that the caller gives, and no keys or masks of its own."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from .attention import Attention, Window
from .forward import Forward
from .states import State, attention_layers, find_states, has_rows

# Given a layer's attention and its query, key and value, does the layer's work.
type Attend = Callable[[Attention, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]

# Other kinds choose among the keys once a text is long, which no short probe would show.
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention", "hybrid", "hybrid_sliding"}
_OTHER_LAYERS = {"linear_attention", "conv", "mamba", "moe", "mlp"}


class Unsupported(Exception):
    """The model's attention is more than `Attention` can do."""


class OpenModel:
    def __init__(self, model: Any) -> None:
        layer_types = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
        if layer_types - _ATTENTION_LAYERS - _OTHER_LAYERS:
            raise Unsupported
        self.model, self.device, self._forward = model, model.device, Forward(model)
        self._attend: Attend = Attention.causal
        self._positions = torch.zeros((1, 1), dtype=torch.long, device=self.device)
        name = f"stagewise_{id(self)}"
        AttentionInterface.register(name, self._attention)
        AttentionMaskInterface.register(name, _window)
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
        for state, given in zip(self._states, states, strict=True):
            state.put(given)
        logits, _ = self._forward.cached(tokens, self._cache, **self._prepare(positions, attend))
        for state, given, idle in zip(self._states, states, self._idle_states, strict=True):
            if state.get() is not given:
                given.copy_(state.get())
            state.put(idle)  # or the model would keep the batch's memory alive
        return logits

    def _find_states(self) -> None:
        """Run a token, to get a cache that is past its prefill and to see what the model remembers."""
        calls = 0

        def attend(attention: Attention, *inputs: torch.Tensor) -> torch.Tensor:
            nonlocal calls
            calls += 1
            return attention.causal(*inputs)

        before = {module: dict(vars(module)) for module in self.model.modules()}
        inputs = self._prepare(self._positions, attend)
        _, self._cache = self._forward.cached(torch.ones_like(self._positions), None, **inputs)
        if calls < len(attention_layers(self._cache)):  # some layers attend in a way of their own
            raise Unsupported
        if calls:  # keys and values go straight on to `attend`, which keeps them
            self._cache.update = lambda key, value, *_, **__: (key, value)
        # RecurrentGemma keeps its states in its modules.
        self._module_states = [
            State(vars(module), name)
            for module, earlier in before.items()
            for name, value in vars(module).items()
            if has_rows(value) and value is not earlier.get(name)
        ]
        self._states = [*self._module_states, *find_states(self._cache)]
        self._idle_states = [state.get() for state in self._states]

    def _prepare(self, positions: torch.Tensor, attend: Attend) -> dict[str, torch.Tensor]:
        self._positions, self._attend = positions, attend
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


def _window(config: Any, local_size: int | None = None, use_vmap: bool = False, **_: Any) -> Window | None:
    """What the model gets when it asks for a mask, and hands to the layers that the mask is for."""
    if use_vmap:  # set for a pattern of the model's own making
        raise Unsupported
    if local_size is None:
        return None
    return Window(local_size, is_chunk=local_size == getattr(config, "attention_chunk_size", None))


def _temperature(module: Any, positions: torch.Tensor) -> torch.Tensor:
    scales: torch.Tensor = 1 + module.attn_scale * ((positions + 1) // module.floor_scale).log1p()
    return scales
