"""`similarity`: score predictions against references."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ..cluster.mapping import mapping
from ..evaluators.metrics.similarity.pairs import PREDICTION_FIELDS, Pair, read_pair
from ..evaluators.metrics.similarity.scoring import CODE_METRICS, Comparison, check_metrics, plain_name
from ..schemas.errors import InputError
from ..schemas.results import Result, Scores
from ..schemas.rows import Row, field_name, places_by_name
from ..schemas.settings.scoring import SimilaritySettings
from ..storage import items
from ..storage.reader import MOST_ROWS, given_rows, held, holds_records, read_lines
from . import results

_USUAL_METRICS = ("bleu", "chrf", "rouge_l")


@contextmanager
def _without_collection() -> Iterator[None]:
    """Scoring makes many small objects and no cycles, so looking for garbage only takes time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def run(settings: SimilaritySettings) -> Result:
    source = settings.pairs if isinstance(settings.pairs, (str, Path)) else None
    items.check_target(settings.items, source, settings.against, *settings.references)
    names, pairs = settings.metrics or _USUAL_METRICS, _read(settings.pairs, settings)
    groups = _grouped(pairs, settings.by)
    rivals = (
        [] if settings.against is None or settings.against in groups else _read(settings.against, settings)
    )
    tests = _tests(pairs, rivals, groups, settings.against)
    code_language = None if settings.language else _language_in(pairs, names)
    check_metrics(names, settings.language or code_language)
    if not sum(settings.codebleu_weights):
        raise InputError("--codebleu-weights are all zero")
    with mapping(settings.address) as mapper:
        comparison = Comparison(
            [pair.texts for pair in pairs + rivals],
            names,
            settings.language,
            code_language=code_language,
            tokenizer=settings.tokenizer,
            weights=settings.codebleu_weights,
            mapper=mapper,
        )
    seed = settings.seed
    differences = {name: comparison.differences(seed, *places) for name, places in tests.items()}
    described = {"pairs": source, "references": list(settings.references), **comparison.described()}
    described |= {"by": settings.by, "against": settings.against, "limit": settings.limit, "seed": seed}
    result = Result(
        comparison.metrics(seed, range(len(pairs)) if rivals else None),
        len(pairs),
        settings=described,
        groups={
            name: Scores(comparison.metrics(seed, places), len(places)) for name, places in groups.items()
        },
        details={"differences": differences} if tests else {},
        notes=[f"{len(pairs)} pairs.", *comparison.notes(), *_verdicts(differences, settings.against)],
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: _table(pairs, comparison),
    )
    if settings.items:
        scored = zip(pairs, comparison.pair_values(), strict=False)
        results.write_items(settings.items, (pair.row.value | values for pair, values in scored))
    return results.keep("similarity", result, [pair.texts for pair in pairs])


def _read(source: Any, settings: SimilaritySettings) -> list[Pair]:
    rows: Iterable[Row]
    is_file, how = isinstance(source, (str, Path)), (settings.encoding, PREDICTION_FIELDS)
    if settings.references and is_file:
        rows = _parallel([str(source), *map(str, settings.references)], settings.encoding)
    elif is_file and str(source).endswith(".txt") and not holds_records(str(source), *how):
        raise InputError(f"{source} holds only predictions. Give a file of references with --references.")
    else:
        rows = given_rows(source, *how, "Pair")
    if not (pairs := list(map(read_pair, held(islice(rows, settings.limit))))):
        raise InputError("There are no pairs to score")
    return pairs


def _parallel(paths: list[str], encoding: str) -> Iterator[Row]:
    files = (islice(read_lines(path, encoding), MOST_ROWS + 1) for path in paths)
    columns = [[line.removesuffix("\n") for line in lines] for lines in files]
    # Blank lines at the very end of every file are no pairs.
    length = max(
        max((at + 1 for at, line in enumerate(lines) if line.strip()), default=0) for lines in columns
    )
    for path, lines in zip(paths[1:], columns[1:], strict=True):
        if min(len(lines), len(columns[0])) < length and len(lines) != len(columns[0]):
            raise InputError(
                f"{paths[0]} has {len(columns[0])} predictions, but {path} has {len(lines)} references"
            )
    for number, (own, *others) in enumerate(islice(zip(*columns, strict=False), length), 1):
        yield Row(f"{paths[0]}, line {number}", {"prediction": own, "references": others})


def _grouped(pairs: list[Pair], column: str | None) -> dict[str, list[int]]:
    if not column:
        return {}
    name = field_name(column)
    for _, row in pairs:
        if not row.names(name):
            raise row.lacks(f"the column `{column}` of --by")
    return places_by_name(str(row.get(name, default="")).strip() for _, row in pairs)


def _tests(
    pairs: list[Pair], rivals: list[Pair], groups: dict[str, list[int]], against: object
) -> dict[str, tuple[Sequence[int], Sequence[int]]]:
    """Return the places of each system's pairs, and of the rival's pairs for the same items."""
    if against is None:
        return {}
    both = pairs + rivals
    systems: dict[str, Sequence[int]] = {"overall": range(len(pairs))} if rivals else dict(groups)
    rival = range(len(pairs), len(both)) if rivals else systems.pop(str(against))
    for name, places in systems.items():
        if len(places) != len(rival):
            raise InputError(
                f"A paired test needs the same items: {len(places)} in {name}, {len(rival)} in {against}"
            )
        for own, other in zip(places, rival, strict=True):
            if both[own].texts[1:] != both[other].texts[1:]:
                raise both[own].row.error(
                    f"a paired test needs one order of items, but {both[other].row.place} is another item"
                )
    return {name: (places, rival) for name, places in systems.items()}


def _language_in(pairs: list[Pair], names: Sequence[str]) -> str | None:
    """The code metrics take a `language` column, if it has one value."""
    if not any(plain_name(name) in CODE_METRICS for name in names):
        return None
    found = {plain_name(row.text("language")) for _, row in pairs}
    return (found.pop() or None) if len(found) == 1 else None


def _verdicts(differences: dict[str, dict[str, dict[str, float]]], against: object) -> Iterator[str]:
    for system, found in differences.items():
        for name, test in found.items():
            figures = "{difference:+.4f} ({low:+.4f} to {high:+.4f}), p = {p:.3f}".format(**test)
            yield f"{system} less {against}, {name}: {figures}"


def _table(pairs: list[Pair], comparison: Comparison) -> Any:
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
