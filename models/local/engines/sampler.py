"""Samples one token per row. Every row has its own generator, so that no sample depends on its batch."""

import math
from collections.abc import Sequence
from itertools import compress
from random import Random

import numpy as np
import torch

from ....schemas.generation import NOT_FINITE, Sampling

_MIN_TEMPERATURE = 1e-6  # a lower one could round to zero in float32
_MIN_LOG_WEIGHT = -80  # keeps out denormal numbers, which are slow


def sample_tokens(
    logits: torch.Tensor, settings: Sequence[Sampling], generators: Sequence[Random]
) -> list[int]:
    """Top-p sampling without a sort: if a token is outside the nucleus, retry among likelier ones."""
    max_logits, tokens = logits.max(dim=1)
    if not bool(max_logits.isfinite().all()):
        raise FloatingPointError(NOT_FINITE)
    rows = [row for row, sampling in enumerate(settings) if sampling.temperature]  # the others are greedy
    if not rows:
        return tokens.tolist()

    def column(values: list[float]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=logits.device)[:, None]

    temperatures = column([max(settings[row].temperature, _MIN_TEMPERATURE) for row in rows])
    top_ps = column([settings[row].top_p for row in rows])
    row_logits = logits.float() if len(rows) == len(settings) else logits[rows].float()
    weights = (row_logits - max_logits[rows, None]).div_(temperatures).clamp_(min=_MIN_LOG_WEIGHT).exp_()
    nucleus_weights = weights.sum(dim=1, keepdim=True) * top_ps

    # Pad the vocabulary to a square, for `_sample_square`.
    side = math.isqrt(weights.shape[1] - 1) + 1
    weights = torch.nn.functional.pad(weights, (0, side * side - weights.shape[1]))
    while rows:
        sampled = _sample_square(weights.view(len(rows), side, side), [generators[row] for row in rows])
        tokens[rows] = sampled
        weights = weights.mul_(weights > weights.gather(1, sampled[:, None]))  # keep only likelier tokens
        is_outside = (weights.sum(dim=1, keepdim=True) >= nucleus_weights)[:, 0]
        rows = list(compress(rows, is_outside.tolist()))
        weights = weights[is_outside]
        nucleus_weights = nucleus_weights[is_outside]
    return tokens.tolist()


def _sample_square(weights: torch.Tensor, generators: Sequence[Random]) -> torch.Tensor:
    """Take weights as (row, block, token in the block). Sample a block, and then a token in it.

    Both steps take the largest weight divided by exponential noise. Searching a cumulative sum would be
    cheaper, but rounding errors, which vary with the batch, add up along it and change about one token in
    a few thousand.
    """
    row_count, side, _ = weights.shape
    bytes_per_row = 2 * side * 4  # a 32-bit number per block, and one per token of a block
    integers = np.frombuffer(b"".join(generator.randbytes(bytes_per_row) for generator in generators), "<u4")
    uniform = (integers + 0.5) / 2**32
    noise = torch.from_numpy(-np.log(uniform)).to(weights).view(row_count, 2, side)
    blocks = (weights.sum(2) / noise[:, 0]).argmax(1)
    offsets = (weights[torch.arange(row_count), blocks] / noise[:, 1]).argmax(1)
    return blocks * side + offsets
