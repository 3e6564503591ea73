"""Which base model ends up best, and whether it can be fine-tuned with the compute at hand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...schemas.results import Metric

_FITTED_SIZES = 4  # the line goes through the largest sizes only
_SLOPE_ERROR = 0.5  # the share of its predicted fall by which such a line is usually wrong
_OVERHEAD_GB = 4  # on each GPU, for checkpointed activations, logits and CUDA itself
_MAX_EXPONENT = 700  # `exp` overflows a little above this


class _Cost(NamedTuple):
    bytes_per_param: float
    flops_per_param_and_token: int


# In order of preference. Full training is AdamW in mixed precision.
_METHODS = {"full": _Cost(16, 6), "lora": _Cost(2.2, 4)}

Candidate = dict[str, Any]  # a base model's entry in the result's ranking


@dataclass(frozen=True)
class ComputeBudget:
    """What the full fine-tune may use. None means no limit."""

    gpus: int
    gpu_memory: float | None  # GB in each
    hours: float | None
    tflops: float  # of one GPU
    epochs: float
    lora_only: bool


def new_candidate(model: str, params: float | None, tokens: float, budget: ComputeBudget) -> Candidate:
    """If `params` is known, estimate what each method costs, and choose the first that fits the budget."""
    candidate: Candidate = {"model": model, "params": params, "status": "ranked"}
    if params:
        costs = {method: _estimate(cost, params, tokens, budget) for method, cost in _METHODS.items()}
        allowed = ["lora"] if budget.lora_only else list(_METHODS)
        candidate["method"] = next((method for method in allowed if costs[method]["fits"]), None)
        candidate |= costs
        if candidate["method"] is None:
            candidate["status"] = "does not fit"
    return candidate


def add_forecast(candidate: Candidate, size: float) -> Metric:
    """Predict the candidate's loss at `size`, and record it in the candidate."""
    loss = _extrapolate(candidate["sizes"], candidate["losses"], size)
    candidate.update(predicted=loss.value, low=loss.low, high=loss.high)
    return loss


def hopeless(forecasts: dict[str, Metric]) -> list[str]:
    """Return the models whose best case is worse than another's worst case."""
    best_high = min(forecast.high for forecast in forecasts.values())
    return [name for name, forecast in forecasts.items() if forecast.low > best_high]


def _extrapolate(sizes: Sequence[float], losses: Sequence[float], size: float) -> Metric:
    """Fit a line to the last points in log-log, as Lin et al. do. Past those points it never rises."""
    x, y = np.log(sizes), np.log(losses)
    is_fitted = x >= np.unique(x)[-_FITTED_SIZES:][0]
    x, y = x[is_fitted], y[is_fitted]
    centred = x - x.mean()
    sum_of_squares = centred @ centred
    slope = float(centred @ y / sum_of_squares)
    degrees_of_freedom = len(x) - 2
    residual_variance = np.square(y - y.mean() - slope * centred).sum() / max(1, degrees_of_freedom)

    past_mean = math.log(size) - x.mean()
    past_last = max(0.0, math.log(size) - x.max())
    centre = y.mean() + slope * (past_mean - past_last) + min(slope, 0) * past_last
    # The usual variance of a prediction, and more because the curve is not quite a line.
    variance = residual_variance * (1 + 1 / len(x) + past_mean**2 / sum_of_squares)
    variance += (_SLOPE_ERROR * slope * past_last) ** 2
    quantile = 1.96 + 2.4 / max(0.5, degrees_of_freedom) ** 2  # for 95%, and wider for few points
    half_width = quantile * math.sqrt(variance)
    log_losses = (centre, centre - half_width, centre + half_width)
    return Metric(*(math.exp(min(log_loss, _MAX_EXPONENT)) for log_loss in log_losses))


def _estimate(cost: _Cost, params: float, tokens: float, budget: ComputeBudget) -> dict[str, Any]:
    """Return the GB on each GPU, the hours, and whether both fit."""
    memory = cost.bytes_per_param * params / budget.gpus / 2**30 + _OVERHEAD_GB
    flops = cost.flops_per_param_and_token * params * tokens * budget.epochs
    hours = flops / (budget.gpus * budget.tflops * 1e12) / 3600
    fits = memory <= (budget.gpu_memory or math.inf) and hours <= (budget.hours or math.inf)
    return {"gpu_memory": memory, "hours": hours, "fits": fits}
