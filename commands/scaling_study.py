"""`scaling-study`: train on nested subsets, and fit the curve."""

import numpy as np

from ..cluster.trials import TrialRunner
from ..evaluators.scaling.curve import Curve
from ..evaluators.scaling.laws import LAWS
from ..evaluators.scaling.runs import read_runs
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.settings.data import ScalingStudySettings
from ..schemas.training import Trial
from ..storage.reader import rows_from
from ..storage.run_folder import open_folder
from . import results
from .scaling import fit_options
from .studies.dataset import read_study_data
from .studies.initial_model import find_initial_model
from .studies.recipe import recipe_of

_COLUMNS = ("params", "tokens", "examples", "seed", "loss")
_RECORDED_SETTINGS = ("model", "corpus", "held_out", "from_scratch", "subsets", "seeds", "seed", "limit")


def run(settings: ScalingStudySettings) -> Result:
    results.check_plot(settings.plot)
    if settings.law != "auto" and LAWS[settings.law].uses_params:
        raise InputError("A study trains one model size, so its --law is power or rectified")
    model = find_initial_model(
        settings.model, settings.trust_remote_code, settings.from_scratch, settings.lora
    )
    data = read_study_data(settings.corpus, settings)
    recipe = recipe_of(settings)
    count = len(data.training)
    subset_sizes = [count // 2**halvings for halvings in reversed(range(settings.subsets))]
    if subset_sizes[0] == 0:
        raise InputError(
            f"{settings.corpus} has {count} documents for training, too few to halve into {settings.subsets} "
            f"subsets. Lower --subsets, or cut plain text with --split paragraphs."
        )
    # All seeds train on the same subsets, so that their scatter at one size measures only training noise.
    order = np.random.default_rng(settings.seed).permutation(count).tolist()
    seeds = range(settings.seed, settings.seed + settings.seeds)
    trials = [Trial(model, recipe, order[:size], seed) for size in subset_sizes for seed in seeds]

    folder = open_folder(settings.out, settings.corpus)
    with TrialRunner(
        data, folder, address=settings.address, workers=settings.workers, quiet=settings.quiet
    ) as runner:
        trial_results = runner.run(trials)
        params = runner.size(model).params
    lines = [
        {
            "params": params,
            "tokens": trial_result.tokens,
            "examples": len(trial.documents),
            "seed": trial.seed,
            "loss": sum(trial_result.nats) / sum(trial_result.counts),
        }
        for trial, trial_result in zip(trials, trial_results, strict=True)
    ]
    results.write_items(settings.items, lines)

    runs = read_runs(list(rows_from(lines, "utf-8", ())))
    options = fit_options(settings)
    curve = Curve(runs, options, settings.seed, "The trials", may_start_flat=True)
    details = curve.details(budget=None)
    recorded = {name: getattr(settings, name) for name in _RECORDED_SETTINGS} | vars(recipe) | vars(options)
    result = Result(
        curve.metrics(),
        len(lines),
        settings=recorded,
        details=details | data.details() | {"trained": runner.trained},
        notes=[*curve.notes(details), data.note()],
        folder=folder.location,
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    result = results.save("scaling-study", result, lines)
    results.plot(settings.plot, "scaling", {"": details["curve"]})
    return result
