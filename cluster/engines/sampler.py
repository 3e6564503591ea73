"""Draws one token a row, each with its own random stream, so that no sample depends on its neighbours."""

from collections.abc import Sequence
from random import Random

import torch

from ...schemas.generation import Sampling


def draw(logits: torch.Tensor, settings: Sequence[Sampling], streams: Sequence[Random]) -> list[int]:
    """Nucleus sampling without a sort: if a drawn token lies outside, draw again among likelier ones."""
    best, tokens = logits.max(dim=1)
    if not bool(best.isfinite().all()):
        raise FloatingPointError(
            "the model's scores are not finite; its weights are broken, or try --dtype float32"
        )
    rows = [at for at, row in enumerate(settings) if row.temperature]
    if not rows:
        return tokens.tolist()

    def column(values: list[float]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=logits.device)[:, None]

    scores = logits.float() if len(rows) == len(settings) else logits[rows].float()
    weights = (scores - best[rows, None]).div_(column([max(settings[at].temperature, 1e-6) for at in rows]))
    weights = weights.clamp_(min=-80).exp_()  # the floor keeps out denormal numbers, which are slow
    nucleus = weights.sum(dim=1, keepdim=True) * column([settings[at].top_p for at in rows])
    while rows:
        sums = weights.cumsum(dim=1)
        points = sums[:, -1:] * column([1 - streams[at].random() for at in rows])
        picks = torch.searchsorted(sums, points).clamp_(max=weights.shape[1] - 1)
        tokens[rows] = picks[:, 0]
        weights = weights.mul_(weights > weights.gather(1, picks))
        outside = (weights.sum(dim=1, keepdim=True) >= nucleus)[:, 0]
        rows = [at for at, again in zip(rows, outside.tolist(), strict=True) if again]
        weights, nucleus = weights[outside], nucleus[outside]
    return tokens.tolist()
