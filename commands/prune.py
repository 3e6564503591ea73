"""`prune`: keep the useful documents of a corpus, and say why each other one goes."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import isnan
from tempfile import TemporaryFile
from typing import Any

from ..evaluators.data.pruning import UNRANKED, Pruning
from ..schemas import tables
from ..schemas.results import Metric, Result
from ..schemas.settings.data import PruneSettings
from ..storage import items
from ..storage.kept import Kept
from ..storage.register import Register
from ..storage.run_folder import open_folder, result_name
from .corpus_input import find_corpus
from .pruning import shown_copies
from .pruning.unshared_text import OwnTextEvidence


def run(settings: PruneSettings) -> Result:
    with TemporaryFile() as spool:
        return _prune(Register(find_corpus(settings), settings.limit, spool), settings)


def _prune(register: Register, settings: PruneSettings) -> Result:
    corpus = register.corpus
    kept = None if settings.kept is None else Kept(corpus, str(settings.kept))
    folder = open_folder(settings.out, settings.model or settings.corpus)
    if kept:
        kept.check_files(vars(settings))
    evidence = OwnTextEvidence(register, replace(settings, out=folder.location))
    pruning = Pruning(evidence, settings.by, settings.keep, settings, settings.seed)
    described = evidence.described | {"by": list(settings.by), "keep": pruning.keep}
    recorded = ("corpus", "field", "split", "part", "threshold", "prefix", "seed", "limit")
    described |= {name: getattr(settings, name) for name in recorded}
    outcome = hashlib.sha256(pruning.kept.tobytes() + pruning.scores.tobytes()).hexdigest()
    name, sizes = result_name("prune", described, outcome), Counter[bool]()
    flags: list[list[bool]] = [[] for _ in corpus.files]
    originals = dict.fromkeys(pruning.originals.tolist())  # their names, as they pass
    columns = [own.tolist() for own in (pruning.kept, pruning.reasons, pruning.scores, pruning.originals)]

    def rows(write_item: items.Write) -> Iterator[tuple[Any, ...]]:
        documents = iter(corpus)
        for at, (entry, stays, reason, score, original) in enumerate(zip(register, *columns, strict=True)):
            document, file, position, size = entry
            if at in originals:
                originals[at] = document
            flags[file].append(stays)
            sizes[stays] += size
            verdict = (
                stays,
                reason,
                None if isnan(score) else score,
                originals[original],
                None if original < 0 else original,
            )
            if settings.items:
                write_item(
                    next(documents).row.value | dict(zip(tables.PRUNED.names[3:], verdict, strict=True))
                )
            yield document, corpus.files[file], position, *verdict

    with items.writing(settings.items) as write_item:
        folder.write_table(name, tables.PRUNED, rows(write_item))
    if kept:
        kept.write(flags)
    count, staying = len(pruning.kept), int(pruning.kept.sum())
    reasons = Counter(filter(None, columns[1]))
    shares = {"kept": staying / count, "kept_text": sizes[True] / sizes.total()}
    result = Result(
        {key: Metric(share, share, share) for key, share in shares.items()},
        count,
        settings=described,
        details={
            "kept": staying,
            "unranked": reasons.pop(UNRANKED, 0),
            "dropped": dict(reasons.most_common()),
            "copies_shown": shown_copies.choose(pruning, corpus, list(map(len, flags))),
        },
        folder=folder.location,
        _read=partial(folder.read_table, name),
    )
    result.notes.extend(_notes(result, settings))
    return folder.write_result(name, result)


def _notes(result: Result, settings: PruneSettings) -> Iterator[str]:
    found = result.details
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in found["dropped"].items()) or "none"
    yield f"Kept {found['kept']:,} of {result.count:,} documents. Dropped: {dropped}."
    if found["unranked"]:
        yield f"{found['unranked']:,} are kept unranked: too short, or in a script that the model lacks."
    if settings.keep and found["kept"] - found["unranked"] > settings.keep * result.count + 1:
        yield "There are too few copies to reach --keep. Add a score, as in --by duplicates,perplexity."
    yield from shown_copies.notes(found["copies_shown"])
    yield f"Wrote {settings.kept}." if settings.kept else "Pass --kept FILE to write the kept documents."
