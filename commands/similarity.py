"""`similarity`: score predictions against references."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..cluster.parallel_map import open_mapper
from ..evaluators.metrics.similarity.pairs import PREDICTION_FIELDS, Pair, read_pair
from ..evaluators.metrics.similarity.scoring import (
    CODE_METRICS,
    SimilarityScores,
    canonical_name,
    check_metrics,
)
from ..schemas.errors import InputError
from ..schemas.results import Result, Scores
from ..schemas.rows import Row, field_name, indexes_by_name
from ..schemas.settings.scoring import SimilaritySettings
from ..storage import items
from ..storage.reader import MOST_ROWS, holds_records, read_all, read_lines, rows_from
from . import results

_DEFAULT_METRICS = ("bleu", "chrf", "rouge_l")


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Scoring makes many small objects and no cycles, so looking for garbage only takes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def run(settings: SimilaritySettings) -> Result:
    source = settings.pairs if isinstance(settings.pairs, (str, Path)) else None
    against = settings.against  # the baseline: a second file, or one of the groups
    items.check_target(settings.items, source, against, *settings.references)
    read = partial(
        _read_pairs, references=settings.references, encoding=settings.encoding, limit=settings.limit
    )
    pairs = read(settings.pairs)
    groups = _group_indices(pairs, settings.by)
    baseline_pairs = [] if against is None or against in groups else read(against)
    paired_tests = {} if against is None else _paired_indices(pairs, baseline_pairs, groups, str(against))

    metrics = settings.metrics or _DEFAULT_METRICS
    code_language = None if settings.language else _language_from_column(pairs, metrics)
    check_metrics(metrics, settings.language or code_language)
    if not sum(settings.codebleu_weights):
        raise InputError("--codebleu-weights are all zero")
    with open_mapper(settings.address) as mapper:
        comparison = SimilarityScores(
            [pair.texts for pair in pairs + baseline_pairs],
            metrics,
            settings.language,
            code_language=code_language,
            tokenizer=settings.tokenizer,
            weights=settings.codebleu_weights,
            mapper=mapper,
        )

    seed = settings.seed
    differences = {name: comparison.differences(seed, *indices) for name, indices in paired_tests.items()}
    result = Result(
        comparison.metrics(seed, range(len(pairs)) if baseline_pairs else None),
        len(pairs),
        settings={
            "pairs": source,
            "references": list(settings.references),
            **comparison.described(),
            "by": settings.by,
            "against": against,
            "limit": settings.limit,
            "seed": seed,
        },
        groups={
            name: Scores(comparison.metrics(seed, indices), len(indices)) for name, indices in groups.items()
        },
        details={"differences": differences} if paired_tests else {},
        notes=[f"{len(pairs)} pairs.", *comparison.notes(), *_difference_notes(differences, str(against))],
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: _item_table(pairs, comparison),
    )
    if settings.items:
        scored = zip(pairs, comparison.pair_values(), strict=False)  # leaves out the baseline's pairs
        results.write_items(settings.items, (pair.row.value | values for pair, values in scored))
    return results.save("similarity", result, [pair.texts for pair in pairs])


def _read_pairs(
    source: Any, references: Sequence[str | Path], encoding: str, limit: int | None
) -> list[Pair]:
    """`source` is a file of pairs, a file of predictions with `references` beside it, or the rows."""
    rows: Iterable[Row]
    is_file = isinstance(source, (str, Path))
    if is_file and references:
        rows = _rows_of_parallel_files([str(source), *map(str, references)], encoding)
    elif (
        is_file
        and str(source).endswith(".txt")
        and not holds_records(str(source), encoding, PREDICTION_FIELDS)
    ):
        raise InputError(f"{source} holds only predictions. Give a file of references with --references.")
    else:
        rows = rows_from(source, encoding, PREDICTION_FIELDS, "Pair")
    pairs = list(map(read_pair, read_all(islice(rows, limit))))
    if not pairs:
        raise InputError("There are no pairs to score")
    return pairs


def _rows_of_parallel_files(paths: list[str], encoding: str) -> Iterator[Row]:
    """Pair each line of the first file with the same line of the others."""
    files = [
        [line.removesuffix("\n") for line in islice(read_lines(path, encoding), MOST_ROWS + 1)]
        for path in paths
    ]
    predictions = files[0]
    pair_count = max(map(_length_without_blank_end, files))
    for path, lines in zip(paths[1:], files[1:], strict=True):
        if len(lines) != len(predictions) and min(len(lines), len(predictions)) < pair_count:
            raise InputError(
                f"{paths[0]} has {len(predictions)} predictions, but {path} has {len(lines)} references"
            )
    for number, (prediction, *references) in enumerate(islice(zip(*files, strict=False), pair_count), 1):
        yield Row(f"{paths[0]}, line {number}", {"prediction": prediction, "references": references})


def _length_without_blank_end(lines: list[str]) -> int:
    length = len(lines)
    while length and not lines[length - 1].strip():
        length -= 1
    return length


def _group_indices(pairs: list[Pair], column: str | None) -> dict[str, list[int]]:
    if not column:
        return {}
    name = field_name(column)
    for _, row in pairs:
        if not row.names(name):
            raise row.lacks(f"the column `{column}` of --by")
    return indexes_by_name(str(row.get(name, default="")).strip() for _, row in pairs)


def _paired_indices(
    pairs: list[Pair], baseline_pairs: list[Pair], groups: dict[str, list[int]], against: str
) -> dict[str, tuple[Sequence[int], Sequence[int]]]:
    """For each system, return the indices of its pairs and of the baseline's pairs for the same items."""
    all_pairs = pairs + baseline_pairs
    systems: dict[str, Sequence[int]]
    baseline: Sequence[int]
    if baseline_pairs:
        systems = {"overall": range(len(pairs))}
        baseline = range(len(pairs), len(all_pairs))
    else:
        systems = dict(groups)
        baseline = systems.pop(against)
    for name, indices in systems.items():
        if len(indices) != len(baseline):
            raise InputError(
                f"A paired test needs the same items: {len(indices)} in {name}, {len(baseline)} in {against}"
            )
        for index, baseline_index in zip(indices, baseline, strict=True):
            pair, baseline_pair = all_pairs[index], all_pairs[baseline_index]
            if pair.texts[1:] != baseline_pair.texts[1:]:
                raise pair.row.error(
                    f"a paired test needs one order of items, but {baseline_pair.row.place} is another item"
                )
    return {name: (indices, baseline) for name, indices in systems.items()}


def _language_from_column(pairs: list[Pair], metrics: Sequence[str]) -> str | None:
    """The code metrics take their language from a `language` column, if it has one value."""
    if not any(canonical_name(metric) in CODE_METRICS for metric in metrics):
        return None
    languages = {canonical_name(row.text("language")) for _, row in pairs}
    if len(languages) != 1:
        return None
    return languages.pop() or None


def _difference_notes(differences: dict[str, dict[str, dict[str, float]]], against: str) -> Iterator[str]:
    for system, tests in differences.items():
        for metric, test in tests.items():
            figures = "{difference:+.4f} ({low:+.4f} to {high:+.4f}), p = {p:.3f}".format(**test)
            yield f"{system} less {against}, {metric}: {figures}"


def _item_table(pairs: list[Pair], comparison: SimilarityScores) -> Any:
    import pyarrow as pa

    return pa.Table.from_pylist(
        [
            {
                "prediction": texts[0],
                "references": texts[1:],
                **values,
                "fields": json.dumps(row.value, default=str),
            }
            for (texts, row), values in zip(pairs, comparison.pair_values(), strict=False)
        ]
    )
