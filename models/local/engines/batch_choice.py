"""Picks the fastest kind of batch that gives the same logits as the plain model on a short probe."""

import sys
from contextlib import suppress
from typing import Any

import torch

from .batch import Batch
from .custom_attention import CustomAttentionModel
from .forward import Forward
from .memory import free_memory
from .padded_batch import PaddedBatch
from .prompt_batch import PromptBatch
from .rope import RopeScaling
from .slot_batch import SlotBatch

MAX_ROWS = {"cpu": 64, "cuda": 256}

_PROBE_ROWS = ((5, 11, 7, 3, 9, 4), (8, 2, 6, 10, 3, 7), (1, 4, 9, 5, 2, 11))  # arbitrary tokens
_PROBE_LENGTH = len(_PROBE_ROWS[0])
_PROBE_PROMPT_LENGTHS = (2, 4, 1)
_PROBE_STEPS = 2
_SHARED_PREFIX_LENGTH = 2

# Relative differences between logits that rounding explains.
_CAUSAL_TOLERANCE_FLOAT32 = 1e-4
_BATCH_TOLERANCE_FLOAT32 = 1e-3
_TOLERANCE_16_BIT = 5e-2


def require_causal(model: Any) -> None:
    """Refuse a model that sees later tokens, as BERT does. It would see the answers that it is scored on."""
    rows = torch.tensor(_PROBE_ROWS, device=model.device)
    rows[:, :_SHARED_PREFIX_LENGTH] = rows[0, :_SHARED_PREFIX_LENGTH]
    prefix_logits = Forward(model).uncached(rows, keep=0)[:, :_SHARED_PREFIX_LENGTH].float()
    differences = (prefix_logits[1:] - prefix_logits[0]).norm(dim=-1) / prefix_logits[0].norm(dim=-1)
    tolerance = _CAUSAL_TOLERANCE_FLOAT32 if model.dtype == torch.float32 else _TOLERANCE_16_BIT
    if differences.median() > tolerance:
        raise ValueError("it is not a causal language model: what it predicts depends on later tokens")


def try_custom_attention(model: Any) -> CustomAttentionModel | None:
    """Switch the model to our attention function if its logits stay the same. Otherwise return None."""
    if not RopeScaling(model).can_separate_rows:
        return None
    original_implementation = model.config.get_text_config()._attn_implementation
    expected = _plain_probe_logits(model)
    with suppress(Exception):  # an unsuitable model can fail in any way
        custom_model = CustomAttentionModel(model)
        batch = SlotBatch(custom_model, _PROBE_LENGTH, len(_PROBE_ROWS), sys.maxsize)
        if _passes_probe(batch, expected, model.dtype):
            return custom_model
    model.config._attn_implementation = original_implementation
    return None


def make_batch(model: Any, custom_model: CustomAttentionModel | None, max_length: int) -> Batch:
    """The cache gets half of the free memory, which leaves the rest for activations."""
    device = model.device.type
    if custom_model:
        return SlotBatch(custom_model, max_length, MAX_ROWS[device], free_memory(device) // 2)
    if _can_pad(model, max_length):
        return PaddedBatch(model, max_length, MAX_ROWS[device], free_memory(device) // 2)
    return PromptBatch(model, MAX_ROWS[device] // 2)


def _can_pad(model: Any, max_length: int) -> bool:
    # Past this length, Inkling scales a query by its index in the cache, which padding changes.
    scaling_floor = getattr(model.config.get_text_config(), "log_scaling_n_floor", None)
    if scaling_floor and max_length > scaling_floor:
        return False
    if not RopeScaling(model).can_separate_rows:
        return False
    with suppress(Exception):
        batch = PaddedBatch(model, _PROBE_LENGTH, len(_PROBE_ROWS), sys.maxsize)
        return _passes_probe(batch, _plain_probe_logits(model), model.dtype)
    return False


def _plain_probe_logits(model: Any) -> torch.Tensor:
    return Forward(model).uncached(torch.tensor(_PROBE_ROWS, device=model.device), keep=0).float()


def _passes_probe(batch: Batch, plain_logits: torch.Tensor, dtype: torch.dtype) -> bool:
    """Whether rows of unequal lengths get the right logits. A lost state or a wrong position shows here."""
    for row, length in zip(_PROBE_ROWS, _PROBE_PROMPT_LENGTHS, strict=True):
        batch.add(row[:length])
    errors = []
    for step in range(_PROBE_STEPS):
        positions = [length + step for length in _PROBE_PROMPT_LENGTHS]
        actual = batch.step([row[position] for row, position in zip(_PROBE_ROWS, positions, strict=True)])
        expected = plain_logits[range(len(_PROBE_ROWS)), positions]
        errors.append((actual - expected).norm(dim=1) / expected.norm(dim=1))
    if dtype == torch.float32:
        return bool(torch.cat(errors).max() < _BATCH_TOLERANCE_FLOAT32)
    # The median, because in 16 bits rounding alone can send a token to other experts.
    return bool(torch.cat(errors).median() < _TOLERANCE_16_BIT)
