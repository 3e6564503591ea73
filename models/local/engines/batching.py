"""Picks the fastest batch that gives the model's own scores."""

import sys
from contextlib import suppress
from typing import Any

import torch

from .batch import Batch, PromptBatch
from .forward import Forward
from .loading import free_memory
from .open_model import OpenModel
from .padded import PaddedBatch
from .rope import RopeScaling
from .slots import SlotBatch

MOST_ROWS = {"cpu": 64, "cuda": 256}
_PROBE = ((5, 11, 7, 3, 9, 4), (8, 2, 6, 10, 3, 7), (1, 4, 9, 5, 2, 11))
_PROBE_PROMPTS = (2, 4, 1)  # the tokens of each row that are its prompt
_PROBE_STEPS = 2
_PROBE_PREFIX = 2


def require_causal(model: Any) -> None:
    """A model that sees later tokens, as BERT does, would read each answer that it is scored on."""
    rows = torch.tensor(_PROBE, device=model.device)
    rows[:, :_PROBE_PREFIX] = rows[0, :_PROBE_PREFIX]
    logits = Forward(model).uncached(rows, keep=0)[:, :_PROBE_PREFIX].float()
    changes = (logits[1:] - logits[0]).norm(dim=-1) / logits[0].norm(dim=-1)
    if changes.median() > (1e-4 if model.dtype == torch.float32 else 5e-2):
        raise ValueError("it is not a causal language model: what it predicts depends on later tokens")


def opened(model: Any) -> OpenModel | None:
    """Return the model under our own attention, if that gives the model's own scores."""
    if not RopeScaling(model).can_separate_rows:
        return None
    own, expected = model.config.get_text_config()._attn_implementation, _probe_logits(model)
    with suppress(Exception):  # a model that it does not suit can fail in any way
        open_model = OpenModel(model)
        if _agrees(SlotBatch(open_model, len(_PROBE[0]), len(_PROBE), sys.maxsize), expected, model.dtype):
            return open_model
    model.config._attn_implementation = own
    return None


def make_batch(model: Any, open_model: OpenModel | None, longest: int) -> Batch:
    device = model.device.type
    if open_model:
        return SlotBatch(open_model, longest, MOST_ROWS[device], free_memory(device) // 2)
    if _can_pad(model, longest):
        return PaddedBatch(model, longest, MOST_ROWS[device], free_memory(device) // 2)
    return PromptBatch(model, MOST_ROWS[device] // 2)


def _can_pad(model: Any, longest: int) -> bool:
    # Past this floor, Inkling scales each query by its index in the cache, which padding moves.
    floor = getattr(model.config.get_text_config(), "log_scaling_n_floor", None)
    if (floor and longest > floor) or not RopeScaling(model).can_separate_rows:
        return False
    with suppress(Exception):
        batch = PaddedBatch(model, len(_PROBE[0]), len(_PROBE), sys.maxsize)
        return _agrees(batch, _probe_logits(model), model.dtype)
    return False


def _probe_logits(model: Any) -> torch.Tensor:
    return Forward(model).uncached(torch.tensor(_PROBE, device=model.device), keep=0).float()


def _agrees(batch: Batch, expected: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether rows of unequal lengths get their own logits. A state or a position that is lost shows here."""
    for row, length in zip(_PROBE, _PROBE_PROMPTS, strict=True):
        batch.join(row[:length])
    errors = []
    for step in range(_PROBE_STEPS):
        positions = [length + step for length in _PROBE_PROMPTS]
        found = batch.step([row[position] for row, position in zip(_PROBE, positions, strict=True)])
        wanted = expected[range(len(_PROBE)), positions]
        errors.append((found - wanted).norm(dim=1) / wanted.norm(dim=1))
    if dtype == torch.float32:
        return bool(torch.cat(errors).max() < 1e-3)
    # In 16 bits, rounding alone can send a token to other experts.
    return bool(torch.cat(errors).median() < 5e-2)
