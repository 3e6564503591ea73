"""Short fine-tunes of several base models, from which the hopeless drop out."""

from dataclasses import asdict, replace
from math import log

import numpy as np

from ...cluster.trials import Trials
from ...evaluators.scaling.selection import Candidate, candidate, forecast, hopeless
from ...schemas.errors import InputError
from ...schemas.settings.data import SelectSettings
from ...schemas.settings.scoring import BenchSettings
from ...schemas.training import Lessons, Recipe, Trial
from ...storage.run_folder import RunFolder
from .data import find_start, text_of

_ROUNDS, _USUAL_RANK = 4, 16


def measured(
    models: list[str], lessons: Lessons, folder: RunFolder, settings: SelectSettings
) -> list[Candidate]:
    """Fine-tune on ever larger subsets. Losses are in bits per byte, since tokenizers differ."""
    starts = {model: find_start(model, settings.trust_remote_code, lora=settings.lora) for model in models}
    count = len(lessons.training)
    sizes = [round(count * settings.share / 2**back) for back in reversed(range(_ROUNDS))]
    if not sizes[0]:
        raise InputError(
            f"{settings.data} has too few documents for short fine-tunes. Raise --share, or --split it."
        )
    size, order = settings.size or count, np.random.default_rng(settings.seed).permutation(count).tolist()
    held = sum(len(text_of(lesson, replies_only=True).encode()) for lesson in lessons.held_out)
    with Trials(lessons, folder, settings) as trials:
        facts = {model: trials.facts(start) for model, start in starts.items()}
        found = [
            candidate(model, own.params, own.tokens * size / count, settings) for model, own in facts.items()
        ]
        for documents in [0, *sizes]:
            racing = [own for own in found if own["status"] == "ranked"]
            recipes = (replace(Recipe.of(settings), lora=_rank(own, settings)) for own in racing)
            asked = [
                Trial(starts[o["model"]], r, order[:documents], settings.seed)
                for o, r in zip(racing, recipes, strict=True)
            ]
            for own, outcome in zip(racing, trials.run(asked), strict=True):
                bits = sum(outcome.nats) / log(2) / held
                if documents:
                    own.update(sizes=[*own["sizes"], documents], losses=[*own["losses"], bits])
                else:
                    own.update(bits_per_byte=bits, sizes=[], losses=[])
            forecasts = {own["model"]: forecast(own, size) for own in racing if len(own["sizes"]) > 1}
            for model in hopeless(forecasts) if forecasts and documents != sizes[-1] else ():
                found[models.index(model)]["status"] = "dropped early"
        for own in found:
            if settings.benchmark and own["status"] != "does not fit" and not starts[own["model"]].is_random:
                own |= _benchmarked(own["model"], settings)
    return found


def _rank(own: Candidate, settings: SelectSettings) -> int | None:
    return settings.lora or _USUAL_RANK if own["method"] == "lora" else None


def _benchmarked(model: str, settings: SelectSettings) -> Candidate:
    from .. import bench

    shared = {
        name: getattr(settings, name)
        for name in ("benchmark", "shots", "out", "address", "encoding", "quiet", "trust_remote_code")
    }
    name, metric = next(iter(bench.run(BenchSettings(model=model, **shared)).metrics.items()))
    return {"benchmark": metric.value, "benchmark_metric": {"name": name, **asdict(metric)}}
