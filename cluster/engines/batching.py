"""Picks the fastest batch that gives the model's own scores."""

from typing import Any

import torch

from .attention import OpenModel, Unsupported, suits
from .batch import Batch, PromptBatch
from .loading import free_memory
from .slots import SlotBatch

MOST_ROWS = {"cpu": 64, "cuda": 256}
_PROBE = (5, 11, 7, 3, 9, 4)


def opened(model: Any, longest: int) -> OpenModel | None:
    """Return the model under our own attention, if that gives the model's own scores."""
    if not suits(model, longest):
        return None
    own = model.config._attn_implementation
    expected = model(torch.tensor([_PROBE], device=model.device), use_cache=False).logits[0, -1].float()
    try:
        batch = SlotBatch(open_model := OpenModel(model), len(_PROBE), 1, 0)
        batch.join(_PROBE[:-2])
        batch.step([_PROBE[-2]])
        error = (batch.step([_PROBE[-1]])[0].float() - expected).norm() / expected.norm()
        # Any other state in the model, such as a convolution over earlier tokens, shows here.
        if error < (1e-3 if model.dtype == torch.float32 else 3e-2):
            return open_model
    except Unsupported, RuntimeError, TypeError, ValueError, ZeroDivisionError:
        pass
    model.set_attn_implementation(own)
    return None


def make_batch(model: Any, open_model: OpenModel | None, longest: int) -> Batch:
    device = model.device.type
    if open_model:
        return SlotBatch(open_model, longest, MOST_ROWS[device], free_memory(device) // 2)
    return PromptBatch(model, MOST_ROWS[device] // 2)
