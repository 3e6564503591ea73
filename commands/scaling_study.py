"""`scaling-study`: train on nested subsets, and fit the curve."""

import numpy as np

from ..cluster.trials import Trials
from ..evaluators.scaling.curve import Curve
from ..evaluators.scaling.laws import LAWS
from ..evaluators.scaling.runs import read_runs
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.settings.data import ScalingStudySettings
from ..schemas.training import Recipe, Trial
from ..storage.reader import given_rows
from ..storage.run_folder import open_folder
from . import results
from .scaling import fit_settings
from .studies.data import find_start, read_lessons

_COLUMNS = ("params", "tokens", "examples", "seed", "loss")


def run(settings: ScalingStudySettings) -> Result:
    results.check_plot(settings.plot)
    if settings.law != "auto" and LAWS[settings.law].uses_params:
        raise InputError("A study trains one model size, so its --law is power or rectified")
    start = find_start(settings.model, settings.trust_remote_code, settings.from_scratch, settings.lora)
    lessons, recipe = read_lessons(settings.corpus, settings), Recipe.of(settings)
    count = len(lessons.training)
    if count >> (settings.subsets - 1) == 0:
        raise InputError(
            f"{settings.corpus} has {count} documents for training, too few to halve into {settings.subsets} "
            f"subsets. Lower --subsets, or cut plain text with --split paragraphs."
        )
    # One order for all seeds gives each size one number of tokens, and the seeds' scatter is then
    # the fit's noise.
    order = np.random.default_rng(settings.seed).permutation(count).tolist()
    asked = [
        Trial(start, recipe, order[: count >> halvings], settings.seed + seed)
        for halvings in reversed(range(settings.subsets))
        for seed in range(settings.seeds)
    ]
    folder = open_folder(settings.out, settings.corpus)
    with Trials(lessons, folder, settings) as trials:
        outcomes, params = trials.run(asked), trials.facts(start).params
    lines = [
        dict(zip(_COLUMNS, (params, own.tokens, len(trial.documents), trial.seed, loss), strict=True))
        for trial, own in zip(asked, outcomes, strict=True)
        for loss in [sum(own.nats) / sum(own.counts)]
    ]
    results.write_items(settings.items, lines)
    runs = read_runs(list(given_rows(lines, "utf-8", ())))
    curve = Curve(runs, settings, settings.seed, "The trials", may_bend=True)
    details = curve.details(None)
    recorded = ("model", "corpus", "held_out", "from_scratch", "subsets", "seeds", "seed", "limit")
    described = {name: getattr(settings, name) for name in recorded} | vars(recipe) | fit_settings(settings)
    result = Result(
        curve.metrics(),
        len(lines),
        settings=described,
        details=details | lessons.details() | {"trained": trials.trained},
        notes=[*curve.notes(details), lessons.note()],
        folder=folder.location,
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    result = results.keep("scaling-study", result, lines)
    results.plot(settings.plot, "scaling", {"": details["curve"]})
    return result
