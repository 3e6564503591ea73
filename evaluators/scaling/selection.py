"""Which base model ends up best, and whether it can be fine-tuned with the compute at hand."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...schemas.results import Metric
from ...schemas.settings.data import SelectSettings

_LAST_SIZES = 4
_SLOPE_DOUBT = 0.5  # the share of the predicted fall by which such a line is usually wrong
# Bytes for a parameter, and FLOPs for a parameter and a token. Full training is AdamW in mixed precision.
_COSTS = {"full": (16, 6), "lora": (2.2, 4)}
_WORKING_GB = 4  # on each GPU, for checkpointed activations, logits and CUDA itself


Candidate = dict[str, Any]  # as it stands in the result


def candidate(model: str, params: float | None, tokens: float, settings: SelectSettings) -> Candidate:
    own: Candidate = {"model": model, "params": params, "status": "ranked"}
    own |= needs(params, tokens, settings) if params else {}
    return own | ({"status": "does not fit"} if params and not own["method"] else {})


def forecast(own: Candidate, size: float) -> Metric:
    found = extrapolate(own["sizes"], own["losses"], size)
    own.update(predicted=found.value, low=found.low, high=found.high)
    return found


def extrapolate(sizes: Sequence[float], losses: Sequence[float], size: float) -> Metric:
    """Follow the line through the last points in log-log, as Lin et al. do. It never rises."""
    x, y = np.log(sizes), np.log(losses)
    is_late = x >= np.unique(x)[-_LAST_SIZES:][0]
    x, y = x[is_late], y[is_late]
    centred, ahead = x - x.mean(), math.log(size) - x.mean()
    slope = float(centred @ y / (centred @ centred))
    scatter = np.square(y - y.mean() - slope * centred).sum() / max(1, len(x) - 2)
    beyond = max(0.0, math.log(size) - x.max())
    centre = y.mean() + slope * (ahead - beyond) + min(slope, 0) * beyond
    variance = (
        scatter * (1 + 1 / len(x) + ahead**2 / (centred @ centred)) + (_SLOPE_DOUBT * slope * beyond) ** 2
    )
    half = (1.96 + 2.4 / max(0.5, len(x) - 2) ** 2) * math.sqrt(variance)
    return Metric(*(math.exp(min(centre + side * half, 700)) for side in (0, -1, 1)))


def hopeless(forecasts: dict[str, Metric]) -> list[str]:
    """Return those whose best case is behind another's worst."""
    bar = min(forecast.high for forecast in forecasts.values())
    return [name for name, forecast in forecasts.items() if forecast.low > bar]


def needs(params: float, tokens: float, settings: SelectSettings) -> dict[str, Any]:
    """Estimate each method's GB on a GPU and its hours, and choose the first that fits."""
    methods = {}
    for method, (size, work) in _COSTS.items():
        memory = size * params / settings.gpus / 2**30 + _WORKING_GB
        hours = work * params * tokens * settings.epochs / (settings.gpus * settings.tflops * 1e12) / 3600
        fits = memory <= (settings.gpu_memory or math.inf) and hours <= (settings.hours or math.inf)
        methods[method] = {"gpu_memory": memory, "hours": hours, "fits": fits}
    allowed = ["lora"] if settings.lora else list(_COSTS)
    return {"method": next((method for method in allowed if methods[method]["fits"]), None), **methods}
