"""`prune`: keep the useful documents of a corpus, and say why each other one goes."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import isnan
from tempfile import TemporaryFile

from ..evaluators.data.pruning import UNRANKED, Pruning
from ..runner.results import RowAndLine, write_rows
from ..schemas import tables
from ..schemas.results import Metric, Result
from ..schemas.settings.data import PruneSettings
from ..storage.document_index import DocumentIndex
from ..storage.kept import KeptWriter
from ..storage.outputs import check_outputs
from ..storage.run_folder import open_folder, result_name
from .corpus_input import find_corpus
from .pruning import shown_copies
from .pruning.features import CorpusFeatures

_RECORDED_SETTINGS = ("corpus", "field", "split", "part", "threshold", "prefix", "seed", "limit")
_DECISION_COLUMNS = tables.PRUNED.names[3:]  # those after the document's name, file and position


def run(settings: PruneSettings) -> Result:
    with TemporaryFile() as scratch_file:
        index = DocumentIndex(find_corpus(settings), settings.limit, scratch_file)
        return _prune(index, settings)


def _prune(index: DocumentIndex, settings: PruneSettings) -> Result:
    writer = None if settings.kept is None else KeptWriter(index.corpus, str(settings.kept))
    folder = open_folder(settings.out, settings.model or settings.corpus)
    if writer:
        for path in writer.paths:  # --kept may name only their folder
            check_outputs(vars(settings) | {"kept": path})

    features = CorpusFeatures(index, replace(settings, out=folder.location))
    pruning = Pruning(
        features,
        settings.by,
        keep=settings.keep,
        part=settings.part,
        threshold=settings.threshold,
        seed=settings.seed,
    )

    recorded = features.model_description | {"by": list(settings.by), "keep": pruning.keep}
    recorded |= {name: getattr(settings, name) for name in _RECORDED_SETTINGS}
    content_hash = hashlib.sha256(pruning.kept.tobytes() + pruning.scores.tobytes()).hexdigest()
    name = result_name("prune", recorded, content_hash)
    table = _DecisionTable(index, pruning)
    write_rows(folder, name, tables.PRUNED, table.rows(with_lines=bool(settings.items)), settings.items)
    if writer:
        writer.write(table.kept_by_file)

    count = len(pruning.kept)
    kept_count = int(pruning.kept.sum())
    reasons = Counter(filter(None, pruning.reasons.tolist()))
    unranked = reasons.pop(UNRANKED, 0)
    shares = {"kept": kept_count / count, "kept_text": table.kept_characters / table.characters}
    file_lengths = [len(flags) for flags in table.kept_by_file]
    result = Result(
        {key: Metric(share, share, share) for key, share in shares.items()},
        count,
        settings=recorded,
        details={
            "kept": kept_count,
            "unranked": unranked,
            "dropped": dict(reasons.most_common()),
            "copies_shown": shown_copies.choose(pruning, index.corpus, file_lengths),
        },
    )
    result.notes.extend(_notes(result, settings.keep, settings.kept))
    return folder.write_result(name, result)


class _DecisionTable:
    """Streams one row for each document. The totals are complete once `rows` has been read to its end."""

    def __init__(self, index: DocumentIndex, pruning: Pruning) -> None:
        self._index = index
        self._pruning = pruning
        self.kept_by_file: list[list[bool]] = [[] for _ in index.corpus.files]
        self.characters = 0
        self.kept_characters = 0

    def rows(self, with_lines: bool) -> Iterator[RowAndLine]:
        pruning = self._pruning
        corpus = self._index.corpus
        documents = iter(corpus)  # parsed again only for --items
        # An original comes before its copies, so its name is known by the time they need it.
        original_names = dict.fromkeys(pruning.originals.tolist())
        arrays = (pruning.kept, pruning.reasons, pruning.scores, pruning.originals)
        decisions = zip(self._index, *(array.tolist() for array in arrays), strict=True)
        for row, (entry, is_kept, reason, score, original) in enumerate(decisions):
            name, file, position, characters = entry
            if row in original_names:
                original_names[row] = name
            self.kept_by_file[file].append(is_kept)
            self.characters += characters
            if is_kept:
                self.kept_characters += characters
            decision = (
                is_kept,
                reason,
                None if isnan(score) else score,
                original_names[original],
                None if original < 0 else original,
            )
            line = {}
            if with_lines:
                line = next(documents).row.value | dict(zip(_DECISION_COLUMNS, decision, strict=True))
            yield (name, corpus.files[file], position, *decision), line


def _notes(result: Result, keep: float | None, kept_path: object) -> Iterator[str]:
    details = result.details
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in details["dropped"].items()) or "none"
    yield f"Kept {details['kept']:,} of {result.count:,} documents. Dropped: {dropped}."
    if details["unranked"]:
        yield f"{details['unranked']:,} are kept unranked: too short, or in a script that the model lacks."
    if keep and details["kept"] - details["unranked"] > keep * result.count + 1:
        yield "There are too few copies to reach --keep. Add a score, as in --by duplicates,perplexity."
    yield from shown_copies.notes(details["copies_shown"])
    yield f"Wrote {kept_path}." if kept_path else "Pass --kept FILE to write the kept documents."
