"""Draws one token a row, each with its own random stream, so that no sample depends on its neighbours."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np
import torch

from ....schemas.generation import NOT_FINITE, Sampling


def draw(logits: torch.Tensor, settings: Sequence[Sampling], streams: Sequence[Random]) -> list[int]:
    """Nucleus sampling without a sort: if a drawn token lies outside, draw again among likelier ones."""
    best, tokens = logits.max(dim=1)
    if not bool(best.isfinite().all()):
        raise FloatingPointError(NOT_FINITE)
    rows = [at for at, row in enumerate(settings) if row.temperature]
    if not rows:
        return tokens.tolist()

    def column(values: list[float]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=logits.device)[:, None]

    scores = logits.float() if len(rows) == len(settings) else logits[rows].float()
    weights = (scores - best[rows, None]).div_(column([max(settings[at].temperature, 1e-6) for at in rows]))
    weights = weights.clamp_(min=-80).exp_()  # the floor keeps out denormal numbers, which are slow
    nucleus = weights.sum(dim=1, keepdim=True) * column([settings[at].top_p for at in rows])
    side = math.isqrt(weights.shape[1] - 1) + 1
    weights = torch.nn.functional.pad(weights, (0, side * side - weights.shape[1]))
    while rows:
        picks = _race(weights.view(len(rows), side, side), [streams[at] for at in rows])[:, None]
        tokens[rows] = picks[:, 0]
        weights = weights.mul_(weights > weights.gather(1, picks))
        outside = (weights.sum(dim=1, keepdim=True) >= nucleus)[:, 0]
        rows = [at for at, again in zip(rows, outside.tolist(), strict=True) if again]
        weights, nucleus = weights[outside], nucleus[outside]
    return tokens.tolist()


def _race(weights: torch.Tensor, streams: Sequence[Random]) -> torch.Tensor:
    """Choose a block, and then a token in it, each by its weight over an exponential waiting time.

    A point in a running sum would be cheaper, but the last bits of the weights, which vary with the batch,
    add up along that sum and move the point to another token once in a few thousand draws.
    """
    count, side, _ = weights.shape
    bits = np.frombuffer(b"".join(stream.randbytes(8 * side) for stream in streams), "<u4")
    waits = torch.from_numpy(-np.log((bits + 0.5) / 2**32)).to(weights).view(count, 2, side)
    blocks = (weights.sum(2) / waits[:, 0]).argmax(1)
    return blocks * side + (weights[torch.arange(count), blocks] / waits[:, 1]).argmax(1)
