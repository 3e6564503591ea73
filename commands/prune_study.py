"""`prune-study`: train on the full, the pruned and randomly pruned sets, and compare held-out loss."""

from collections.abc import Iterator
from dataclasses import asdict
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import numpy as np

from ..cluster.trials import Trials
from ..evaluators.arrays import Array
from ..evaluators.data import redundancy
from ..evaluators.data.pruning import Pruning
from ..schemas.errors import InputError
from ..schemas.results import Metric, Result
from ..schemas.settings.data import PruneSettings, PruneStudySettings
from ..schemas.training import Lesson, Lessons, Recipe, Trial
from ..storage.corpus import Corpus
from ..storage.register import Register
from ..storage.run_folder import open_folder
from . import results
from .pruning.corpus_scores import SHORTEST, CorpusEvidence
from .pruning.unshared_text import OwnTextEvidence
from .studies.data import find_start, read_lessons, text_of

_COLUMNS = ("set", "share", "seed", "documents", "tokens", "trained", "loss")


def run(settings: PruneStudySettings) -> Result:
    results.check_plot(settings.plot)
    start = find_start(settings.model, settings.trust_remote_code, settings.from_scratch, settings.lora)
    scorer = settings.scorer or ("" if start.is_random else settings.model)
    if not scorer and (needy := set(settings.by) - {"duplicates", "random", "perplexity"}):
        raise InputError(f"--by {needy.pop()} needs a trained model. Name one with --scorer.")
    lessons, recipe = read_lessons(settings.corpus, settings), Recipe.of(settings)
    held, count = len(lessons.held_out), len(lessons.training)
    seeds = range(settings.seed, settings.seed + settings.seeds)
    sizes = np.array([len(text_of(lesson).encode()) for lesson in lessons.training])
    folder = open_folder(settings.out, settings.corpus)
    with Trials(lessons, folder, settings) as trials, TemporaryDirectory() as scratch:
        spool = trials.enter_context(TemporaryFile())  # noqa: SIM115
        evidence = _evidence(
            lessons, f"{scratch}/training.jsonl", spool, str(scorer), folder.location, settings
        )
        full = [Trial(start, recipe, list(range(count)), seed, True) for seed in seeds]
        if not scorer and "perplexity" in settings.by:
            # A model that has learned only what is usual finds both spam and noise far from the middle.
            [reference] = trials.run([full[0]._replace(scores_all=True)])
            nats, counts = np.array(reference.nats[held:]), np.array(reference.counts[held:])
            evidence.known["perplexity"] = np.where(
                counts >= SHORTEST, np.exp(nats / np.maximum(counts, 1)), np.nan
            )
            full[0] = full[0]._replace(scores_all=True)
        kept = _kept_sets(evidence, settings)
        arms = [("full", 0.0, full)]
        for share, own in kept.items():
            arms.append(("pruned", share, [Trial(start, recipe, own.tolist(), seed, True) for seed in seeds]))
            at_random = [
                Trial(start, recipe, redundancy.random_like(own, sizes, seed), seed, True) for seed in seeds
            ]
            arms.append(("random", share, at_random))
        outcomes = iter(trials.run([trial for *_, own in arms for trial in own]))
    lines = [
        dict(zip(_COLUMNS, (kind, share, trial.seed, len(trial.documents), *outcome[:2], loss), strict=True))
        for kind, share, own in arms
        for trial, outcome in zip(own, outcomes, strict=False)
        for loss in [sum(outcome.nats[:held]) / sum(outcome.counts[:held])]
    ]
    compared = redundancy.Trials(np.reshape([line["loss"] for line in lines], (len(arms), -1)).tolist())
    sets = [
        {"share": share, "text_share": float(1 - sizes[own].sum() / sizes.sum())}
        | {name: asdict(compared.rise(*pair)) for name, pair in _pairs(at).items()}
        for at, (share, own) in enumerate(kept.items())
    ]
    recorded = (
        "model",
        "corpus",
        "held_out",
        "from_scratch",
        "part",
        "threshold",
        "margin",
        "seeds",
        "seed",
        "limit",
    )
    described = {name: getattr(settings, name) for name in recorded} | vars(recipe)
    described |= {"by": list(settings.by), "shares": list(settings.shares), "scorer": scorer or None}
    found = redundancy.redundancy(sets, "pruned", settings.margin)
    result = Result(
        {"redundancy": found, "redundancy_at_random": redundancy.redundancy(sets, "random", settings.margin)},
        len(lines),
        settings=described,
        details={"sets": sets, "trained": trials.trained} | lessons.details(),
        notes=[*_notes(found, sets, settings.margin), lessons.note()],
        folder=folder.location,
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    result = results.keep("prune-study", result, lines)
    results.plot(settings.plot, "pruning", sets, settings.margin)
    return result


def _pairs(at: int) -> dict[str, tuple[int, int]]:
    return {
        "pruned": (2 * at + 1, 0),
        "random": (2 * at + 2, 0),
        "pruned_over_random": (2 * at + 1, 2 * at + 2),
    }


def _evidence(
    lessons: Lessons, path: str, spool: IO[bytes], scorer: str, out: str, settings: PruneStudySettings
) -> CorpusEvidence:
    """The training documents alone are ranked, just as `prune` would rank them."""
    results.write_items(path, map(_as_row, lessons.training))
    shared = {name: getattr(settings, name) for name in ("address", "quiet", "prefix", "trust_remote_code")}
    return OwnTextEvidence(
        Register(Corpus([path], None, "files", "utf-8"), None, spool),
        PruneSettings(model=scorer, corpus=path, by=["random"], out=out, **shared),
    )


def _as_row(lesson: Lesson) -> dict[str, Any]:
    if isinstance(lesson, str):
        return {"text": lesson}
    return {"messages": [{"role": role, "content": text} for role, text in lesson]}


def _kept_sets(evidence: CorpusEvidence, settings: PruneStudySettings) -> dict[float, Array]:
    """Return them by the share that was dropped, which falls short where there are too few copies."""
    found = (
        Pruning(evidence, settings.by, 1 - share, settings, settings.seed).kept
        for share in sorted(settings.shares)
    )
    return {float((~kept).mean()): np.flatnonzero(kept) for kept in found if not kept.all()}


def _notes(found: Metric, sets: list[dict[str, Any]], margin: float) -> Iterator[str]:
    if found.value:
        yield (
            f"{found.value:.0%} of the documents can go, with held-out loss at most "
            f"{margin:.1%} above the full set's."
        )
    else:
        yield (
            f"No share was shown to cost less than {margin:.1%} in held-out loss."
            if sets
            else "Nothing was found to drop."
        )
    for own in sets:
        pruned, random = (
            "{value:+.1%} ({low:+.1%} to {high:+.1%})".format_map(own[k]) for k in ("pruned", "random")
        )
        gap = own["pruned_over_random"]
        verdict = "beats" if gap["high"] < 0 else "loses to" if gap["low"] > 0 else "is level with"
        yield (
            f"Without {own['share']:.0%} of the documents, "
            f"{own['text_share']:.0%} of the text: loss {pruned}. "
            f"That {verdict} random pruning, at {random}."
        )
