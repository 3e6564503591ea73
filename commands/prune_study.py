"""`prune-study`: train on the full, the pruned and randomly pruned sets, and compare held-out loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from ..cluster.trials import TrialRunner
from ..evaluators.arrays import Array
from ..evaluators.data.pruning import Pruning
from ..evaluators.data.redundancy import LossComparison, random_subset_like, redundancy
from ..schemas.errors import InputError
from ..schemas.results import Metric, Result
from ..schemas.settings.data import PruneSettings, PruneStudySettings
from ..schemas.training import StudyData, TrainingDocument, Trial, TrialResult
from ..storage.corpus import Corpus
from ..storage.document_index import DocumentIndex
from ..storage.run_folder import open_folder
from . import results
from .pruning.features import MIN_TOKENS, CorpusFeatures
from .studies.dataset import full_text, read_study_data
from .studies.initial_model import find_initial_model
from .studies.recipe import recipe_of

_COLUMNS = ("set", "share", "seed", "documents", "tokens", "trained", "loss")
_RECORDED_SETTINGS = (
    *("model", "corpus", "held_out", "from_scratch"),
    *("part", "threshold", "margin", "seeds", "seed", "limit"),
)


class _Arm(NamedTuple):
    """One training set of the experiment, with a trial for each seed."""

    kind: str  # full, pruned or random
    share: float  # of the documents that pruning dropped
    trials: list[Trial]


def run(settings: PruneStudySettings) -> Result:
    results.check_plot(settings.plot)
    model = find_initial_model(
        settings.model, settings.trust_remote_code, settings.from_scratch, settings.lora
    )
    ranking_model = settings.scorer or ("" if model.has_random_weights else settings.model)
    steps_needing_a_model = set(settings.by) - {"duplicates", "random", "perplexity"}
    if steps_needing_a_model and not ranking_model:
        raise InputError(f"--by {steps_needing_a_model.pop()} needs a trained model. Name one with --scorer.")
    data = read_study_data(settings.corpus, settings)
    recipe = recipe_of(settings)
    sizes = np.array([len(full_text(document).encode()) for document in data.training])
    folder = open_folder(settings.out, settings.corpus)

    everything = list(range(len(data.training)))
    seeds = range(settings.seed, settings.seed + settings.seeds)
    full_trials = [Trial(model, recipe, everything, seed, full_budget=True) for seed in seeds]
    with (
        TrialRunner(
            data, folder, address=settings.address, workers=settings.workers, quiet=settings.quiet
        ) as runner,
        _training_features(data, str(ranking_model), folder.location, settings) as features,
    ):
        if not ranking_model and "perplexity" in settings.by:
            # The first full trial ranks the documents. Having learned only what is usual, its model finds
            # both spam and noise far from the middle.
            full_trials[0] = full_trials[0]._replace(scores_training_set=True)
            [reference] = runner.run(full_trials[:1])
            features.set_scores("perplexity", _training_perplexities(reference, len(data.held_out)))
        kept_by_share = _prune_to_each_share(features, settings)
        arms = _arms(full_trials, kept_by_share, sizes)
        trial_results = runner.run([trial for arm in arms for trial in arm.trials])

    lines = _lines(arms, trial_results, len(data.held_out))
    losses = np.reshape([line["loss"] for line in lines], (len(arms), settings.seeds))
    sets = _compare_sets(LossComparison(losses.tolist()), kept_by_share, sizes)
    metrics = {
        "redundancy": redundancy(sets, "pruned", settings.margin),
        "redundancy_at_random": redundancy(sets, "random", settings.margin),
    }
    recorded = {name: getattr(settings, name) for name in _RECORDED_SETTINGS} | vars(recipe)
    recorded |= {"by": list(settings.by), "shares": list(settings.shares), "scorer": ranking_model or None}
    result = Result(
        metrics,
        len(lines),
        settings=recorded,
        details={"sets": sets, "trained": runner.trained} | data.details(),
        notes=[*_notes(metrics["redundancy"], sets, settings.margin), data.note()],
        folder=folder.location,
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    result = results.save("prune-study", result, lines)
    results.plot(settings.plot, "pruning", sets, settings.margin)
    return result


@contextmanager
def _training_features(
    data: StudyData, ranking_model: str, out: str, settings: PruneStudySettings
) -> Iterator[CorpusFeatures]:
    """Write the training documents as a corpus, so that they are ranked just as `prune` would rank them."""
    options = {name: getattr(settings, name) for name in ("address", "quiet", "prefix", "trust_remote_code")}
    with TemporaryDirectory() as scratch, TemporaryFile() as index_file:
        path = f"{scratch}/training.jsonl"
        results.write_items(path, map(_as_row, data.training))
        index = DocumentIndex(Corpus([path], None, "files", "utf-8"), None, index_file)
        # Only the model's options are read from these. `random` is a step that is valid without a model.
        prune_settings = PruneSettings(model=ranking_model, corpus=path, by=["random"], out=out, **options)
        yield CorpusFeatures(index, prune_settings)


def _as_row(document: TrainingDocument) -> dict[str, Any]:
    if isinstance(document, str):
        return {"text": document}
    return {"messages": [{"role": role, "content": text} for role, text in document]}


def _training_perplexities(result: TrialResult, held_out_count: int) -> Array:
    nats = np.array(result.nats[held_out_count:])
    counts = np.array(result.counts[held_out_count:])
    return np.where(counts >= MIN_TOKENS, np.exp(nats / np.maximum(counts, 1)), np.nan)


def _prune_to_each_share(features: CorpusFeatures, settings: PruneStudySettings) -> dict[float, Array]:
    """Return the kept indices by the share really dropped, which is lower if there are too few copies."""
    kept_by_share = {}
    for share in sorted(settings.shares):
        is_kept = Pruning(
            features,
            settings.by,
            keep=1 - share,
            part=settings.part,
            threshold=settings.threshold,
            seed=settings.seed,
        ).kept
        if not is_kept.all():
            kept_by_share[float((~is_kept).mean())] = np.flatnonzero(is_kept)
    return kept_by_share


def _arms(full_trials: list[Trial], kept_by_share: dict[float, Array], sizes: Array) -> list[_Arm]:
    """Return the full set, and then a pruned and a random set for each share."""
    arms = [_Arm("full", 0.0, full_trials)]
    templates = [trial._replace(scores_training_set=False) for trial in full_trials]
    for share, kept in kept_by_share.items():
        pruned = [trial._replace(documents=kept.tolist()) for trial in templates]
        random = [
            trial._replace(documents=random_subset_like(kept, sizes, trial.seed)) for trial in templates
        ]
        arms += [_Arm("pruned", share, pruned), _Arm("random", share, random)]
    return arms


def _lines(arms: list[_Arm], trial_results: list[TrialResult], held_out_count: int) -> list[dict[str, Any]]:
    trials = [(arm, trial) for arm in arms for trial in arm.trials]
    return [
        {
            "set": arm.kind,
            "share": arm.share,
            "seed": trial.seed,
            "documents": len(trial.documents),
            "tokens": result.tokens,
            "trained": result.trained,
            "loss": sum(result.nats[:held_out_count]) / sum(result.counts[:held_out_count]),
        }
        for (arm, trial), result in zip(trials, trial_results, strict=True)
    ]


def _compare_sets(
    losses: LossComparison, kept_by_share: dict[float, Array], sizes: Array
) -> list[dict[str, Any]]:
    """Return the rises in loss at each share. `losses` has its sets in the order of `_arms`."""
    sets = []
    full = 0
    for number, (share, kept) in enumerate(kept_by_share.items()):
        pruned = 2 * number + 1
        random = pruned + 1
        sets.append(
            {
                "share": share,
                "text_share": float(1 - sizes[kept].sum() / sizes.sum()),
                "pruned": asdict(losses.rise(pruned, full)),
                "random": asdict(losses.rise(random, full)),
                "pruned_over_random": asdict(losses.rise(pruned, random)),
            }
        )
    return sets


def _notes(redundant: Metric, sets: list[dict[str, Any]], margin: float) -> Iterator[str]:
    if redundant.value:
        yield (
            f"{redundant.value:.0%} of the documents can go, with held-out loss at most "
            f"{margin:.1%} above the full set's."
        )
    elif sets:
        yield f"No share was shown to cost less than {margin:.1%} in held-out loss."
    else:
        yield "Nothing was found to drop."
    for comparison in sets:
        gap = comparison["pruned_over_random"]
        if gap["high"] < 0:
            verdict = "beats"
        elif gap["low"] > 0:
            verdict = "loses to"
        else:
            verdict = "is level with"
        yield (
            f"Without {comparison['share']:.0%} of the documents, "
            f"{comparison['text_share']:.0%} of the text: loss {_format_rise(comparison['pruned'])}. "
            f"That {verdict} random pruning, at {_format_rise(comparison['random'])}."
        )


def _format_rise(rise: dict[str, float]) -> str:
    return f"{rise['value']:+.1%} ({rise['low']:+.1%} to {rise['high']:+.1%})"
