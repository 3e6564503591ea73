"""Fine-tunes several base models on growing subsets, and stops early on those that cannot win."""

from dataclasses import asdict, replace
from math import log
from typing import Any

import numpy as np

from ...cluster.trials import TrialRunner
from ...evaluators.scaling.selection import Candidate, ComputeBudget, add_forecast, hopeless, new_candidate
from ...schemas.errors import InputError
from ...schemas.settings.data import SelectSettings
from ...schemas.settings.scoring import BenchSettings
from ...schemas.training import Recipe, StudyData, Trial
from ...storage.run_folder import RunFolder
from .dataset import target_text
from .initial_model import find_initial_model
from .recipe import recipe_of

_ROUNDS = 4  # each on twice the documents of the one before
_DEFAULT_LORA_RANK = 16
_BENCH_SETTINGS = ("benchmark", "shots", "out", "address", "encoding", "quiet", "trust_remote_code")


def measure_candidates(
    names: list[str], data: StudyData, folder: RunFolder, budget: ComputeBudget, settings: SelectSettings
) -> list[Candidate]:
    """Return each model with its losses and forecast. They are in bits per byte, since tokenizers differ."""
    models = {
        name: find_initial_model(name, settings.trust_remote_code, lora=settings.lora) for name in names
    }
    count = len(data.training)
    subset_sizes = [round(count * settings.share / 2**halvings) for halvings in reversed(range(_ROUNDS))]
    if not subset_sizes[0]:
        raise InputError(
            f"{settings.data} has too few documents for short fine-tunes. Raise --share, or --split it."
        )
    full_size = settings.size or count
    order = np.random.default_rng(settings.seed).permutation(count).tolist()
    held_out_bytes = sum(len(target_text(document).encode()) for document in data.held_out)
    recipe = recipe_of(settings)

    with TrialRunner(
        data, folder, address=settings.address, workers=settings.workers, quiet=settings.quiet
    ) as runner:
        candidates = {}
        for name, model in models.items():
            params, tokens = runner.size(model)
            candidates[name] = new_candidate(name, params, tokens * full_size / count, budget)

        for subset_size in [0, *subset_sizes]:  # 0 measures the untrained model
            remaining = [name for name in names if candidates[name]["status"] == "ranked"]
            trials = [
                Trial(models[name], _for_method(recipe, candidates[name]), order[:subset_size], settings.seed)
                for name in remaining
            ]
            forecasts = {}
            for name, result in zip(remaining, runner.run(trials), strict=True):
                _add_loss(candidates[name], subset_size, sum(result.nats) / log(2) / held_out_bytes)
                if len(candidates[name]["sizes"]) > 1:
                    forecasts[name] = add_forecast(candidates[name], full_size)
            if forecasts and subset_size != subset_sizes[-1]:
                for name in hopeless(forecasts):
                    candidates[name]["status"] = "dropped early"

        if settings.benchmark:
            for name, candidate in candidates.items():
                if candidate["status"] != "does not fit" and not models[name].has_random_weights:
                    candidate.update(_benchmark_scores(name, settings))
    return list(candidates.values())


def _for_method(recipe: Recipe, candidate: Candidate) -> Recipe:
    """Train with LoRA if the candidate's full fine-tune would."""
    if candidate["method"] == "lora":
        return replace(recipe, lora=recipe.lora or _DEFAULT_LORA_RANK)
    return replace(recipe, lora=None)


def _add_loss(candidate: Candidate, subset_size: int, bits_per_byte: float) -> None:
    if subset_size == 0:
        candidate.update(bits_per_byte=bits_per_byte, sizes=[], losses=[])
    else:
        candidate["sizes"].append(subset_size)
        candidate["losses"].append(bits_per_byte)


def _benchmark_scores(model: str, settings: SelectSettings) -> dict[str, Any]:
    from .. import bench

    options = {name: getattr(settings, name) for name in _BENCH_SETTINGS}
    result = bench.run(BenchSettings(model=model, **options))
    name, metric = next(iter(result.metrics.items()))
    return {"benchmark": metric.value, "benchmark_metric": {"name": name, **asdict(metric)}}
