"""Rotary embeddings whose frequencies depend on the length of the text: LongRoPE and dynamic NTK scaling.

transformers picks them for a whole batch, by its longest row. Here each text gets those of its own length,
which is the number of tokens that the model runs.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch


class RopeScaling:
    def __init__(self, model: Any) -> None:
        config = model.config.get_text_config()
        parameters = getattr(config, "rope_parameters", None) or {}
        # Some models have one set of parameters per layer type.
        ropes = [parameters, *(nested for nested in parameters.values() if isinstance(nested, dict))]
        self._switch_lengths = [
            rope["original_max_position_embeddings"] for rope in ropes if rope.get("rope_type") == "longrope"
        ]
        is_dynamic = any(rope.get("rope_type") == "dynamic" for rope in ropes)
        self._dynamic_after: int | None = config.max_position_embeddings if is_dynamic else None
        self._depends_on_length = bool(self._switch_lengths) or is_dynamic
        self._embeddings = [module for module in model.modules() if hasattr(module, "rope_type")]

    @property
    def can_separate_rows(self) -> bool:
        """False if a checkpoint's own code scales the frequencies, in modules that we cannot find."""
        return not self._depends_on_length or bool(self._embeddings)

    def frequency_key(self, length: int) -> int:
        """Return a number that two lengths share only if they get the same frequencies."""
        if self._dynamic_after and length > self._dynamic_after:
            return length
        return max((switch for switch in self._switch_lengths if length > switch), default=0)

    def switches_after(self, length: int) -> bool:
        """Whether one more token brings LongRoPE's long factors, so that the text must be run again."""
        return length in self._switch_lengths

    def separate_rows(self) -> None:
        """Make the model's rotary embeddings treat each row of a batch as if it were alone."""
        if self._depends_on_length:
            for module in self._embeddings:
                module.forward = partial(self._embed, module.forward)

    def _embed(
        self,
        forward: Callable[..., Any],
        x: torch.Tensor,
        position_ids: torch.Tensor,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Call a rotary embedding's `forward` once per group of rows that have the same frequencies.

        `position_ids` is (row, position). M-RoPE puts an axis for time, height and width before those.
        """
        last_positions = position_ids.movedim(-2, 0).flatten(1).amax(1).tolist()
        groups = defaultdict(list)
        for row, last_position in enumerate(last_positions):
            groups[self.frequency_key(last_position + 1)].append(row)
        outputs = []
        for rows in groups.values():
            if self._dynamic_after:  # a short text resets the frequencies that it keeps from a longer one
                forward(x, torch.zeros_like(position_ids[..., :1]), *args, **kwargs)
            outputs.append(forward(x, position_ids[..., rows, :], *args, **kwargs))
        if len(outputs) == 1:
            return outputs[0]
        original_order = torch.tensor([row for rows in groups.values() for row in rows]).argsort()
        if isinstance(outputs[0], torch.Tensor):  # complex numbers in place of cosines and sines
            return torch.cat(outputs, -3)[..., original_order, :, :]
        return tuple(torch.cat(parts, -3)[..., original_order, :, :] for parts in zip(*outputs, strict=True))
