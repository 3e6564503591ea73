"""Runs a model with no cache or mask of its own, and with an attention function that the caller gives."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import AttentionInterface

# Query, key and value as (row, head, position, feature), and the scale; gives (row, position, head, feature).
Attend = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, float | None], torch.Tensor]


class Unsupported(Exception):
    """The model's attention is more than scaled dot products over all earlier tokens."""


def suits(model: Any, longest: int) -> bool:
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    return bool(
        getattr(model, "_supports_attention_backend", False)
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        and (getattr(config, "sliding_window", None) or longest) >= longest
        # These rescale all positions by the longest row of a batch.
        and not (
            rope.get("rope_type") == "longrope" and longest > rope.get("original_max_position_embeddings", 0)
        )
    )


class OpenModel:
    def __init__(self, model: Any) -> None:
        self.model, self.device = model, model.device
        name = f"stagewise_{id(self)}"
        AttentionInterface.register(name, self._attention)
        model.set_attn_implementation(name)

    def __call__(
        self, tokens: torch.Tensor, positions: torch.Tensor, attend: Attend, keep: int = 1
    ) -> torch.Tensor:
        """Return the logits of the last `keep` positions, or of all for 0."""
        self._attend = attend
        output = self.model(tokens, position_ids=positions, use_cache=False, logits_to_keep=keep)
        logits: torch.Tensor = output.logits
        return logits

    def _attention(
        self,
        module: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        *masks: Any,
        **options: Any,
    ) -> tuple[torch.Tensor, None]:
        extras = (*masks, *map(options.get, ("attention_mask", "softcap", "s_aux", "position_bias")))
        if any(extra is not None for extra in extras):
            raise Unsupported
        return self._attend(query, key, value, options.get("scaling")), None
