"""`overlap`: stream a training corpus past a benchmark."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from ..cluster.mapping import mapping
from ..evaluators.catalogue import is_named
from ..evaluators.data import probes
from ..evaluators.data.leaks import Index
from ..evaluators.metrics.statistics import bounded_mean
from ..evaluators.tasks.cloze import items as cloze
from ..evaluators.tasks.code.benchmark import Benchmark, read_benchmark
from ..evaluators.tasks.questions import layouts
from ..report.progress import Progress
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.settings.data import OverlapSettings
from ..storage import items
from ..storage.corpus import Corpus, in_batches
from ..storage.reader import held, holds_records, read_rows
from ..storage.suites import find_parts
from . import results

_COLUMNS = ("item", "item_key", "leaked", "part", "share", "document", "file", "position", "documents")
_TEST_FIELDS = ("test", "tests", "test_list", "entry_point", "input_output", "public_tests")
_HEADER_FIELDS = (*layouts.HEADER_FIELDS, *cloze.TEXT_FIELDS, "content", "task_id")
_LISTED = 20


def run(settings: OverlapSettings) -> Result:
    corpus = Corpus.find(settings.corpus, settings)
    items.check_target(settings.items, settings.benchmark, *corpus.files)
    sought = list(islice(_probes(settings), settings.limit))
    parts = [
        (at, part.name, (part.text, part.answer)) for at, probe in enumerate(sought) for part in probe.parts
    ]
    if not parts:
        raise InputError(f"{settings.benchmark} has no item that is long enough to look for")
    texts = {text: at for at, text in enumerate(dict.fromkeys(text for *_, text in parts))}
    index = Index([text for text, _ in texts], settings.threshold, [answer for _, answer in texts])
    best, copies, count = _search(corpus, index, settings)
    lines = [
        probe.fields | dict.fromkeys(_COLUMNS) | {"item": probe.name, "item_key": probe.key, "documents": 0}
        for probe in sought
    ]
    for at, part, text in parts:
        lines[at]["leaked"] = lines[at]["leaked"] or texts[text] in best
        if (found := best.get(texts[text])) and found["share"] > (lines[at]["share"] or 0):
            lines[at] |= found | {"part": part, "documents": copies[texts[text]]}
    leaked = [line for line in lines if line["leaked"]]
    checked = [bool(line["leaked"]) for line in lines if line["leaked"] is not None]
    notes = [f"{len(leaked):,} of {len(checked):,} items occur in the corpus of {count:,} documents."]
    notes += [
        "{item}: {share:.0%} of its {part} is in {document}".format_map(line) for line in leaked[:_LISTED]
    ]
    notes += ["Pass --items FILE to list them all."] * (len(leaked) > _LISTED and not settings.items)
    if unchecked := len(lines) - len(checked):
        notes.append(f"{unchecked:,} more items are too short to tell from chance.")
    described = {
        name: getattr(settings, name)
        for name in ("corpus", "benchmark", "field", "split", "threshold", "limit")
    }
    result = Result(
        {"leaked": bounded_mean(checked)},
        len(lines),
        settings=described,
        details={"leaked": len(leaked), "unchecked": unchecked, "documents": count},
        notes=notes,
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    return results.keep("overlap", result, [(line["item_key"], line["document"]) for line in lines])


def _search(
    corpus: Corpus, index: Index, settings: OverlapSettings
) -> tuple[dict[int, dict[str, Any]], Counter[int], int]:
    """Return each text's closest copy, how many documents hold it, and how many were read."""
    best: dict[int, dict[str, Any]] = {}
    copies, count = Counter[int](), 0
    documents, sizes = deque[Any](), deque[int]()  # of the batches under way

    def texts() -> Iterator[str]:
        for document in corpus:
            documents.append(document)
            yield probes.searched_text(document.text, document.row)

    def batches() -> Iterator[list[str]]:
        for batch in in_batches(texts()):
            sizes.append(len(batch))
            yield batch

    with Progress(settings.quiet) as progress, mapping(settings.address, threads=True) as mapper:
        progress.follow("documents", None, lambda: count)
        for leaks in mapper(index.search, batches()):
            batch = [documents.popleft() for _ in range(sizes.popleft())]
            count += len(batch)
            for text, at, share in sorted(leaks):
                copies[text] += 1
                if text not in best or share > best[text]["share"]:
                    place = {"file": corpus.files[batch[at].file], "position": batch[at].position}
                    best[text] = {"share": share, "document": batch[at].name, **place}
    if not count:
        raise InputError(f"{settings.corpus} holds no text")
    return best, copies, count


def _probes(settings: OverlapSettings) -> Iterator[probes.Probe]:
    source = str(settings.benchmark)
    if is_named(source):
        yield from probes.for_problems(read_benchmark(source, settings.encoding).problems)
    elif os.path.isfile(source) and not holds_records(source, settings.encoding, _HEADER_FIELDS):
        for document in Corpus([source], None, "lines", settings.encoding):
            yield probes.for_text(document.name, document.text, document.row.value)
    else:
        for _, parts in groupby(find_parts(source), lambda part: part.name):
            # Solved examples may be trained on.
            own = list(parts)
            tested = [part for part in own if part.split not in ("dev", "train")] or own
            for part in tested:
                yield from _file_probes(part.path, settings.encoding)


def _file_probes(path: str, encoding: str) -> Iterator[probes.Probe]:
    rows = held(read_rows(path, encoding, _HEADER_FIELDS))
    if any(map(rows[0].names, _TEST_FIELDS)):
        return probes.for_problems(Benchmark(path, rows).problems)
    fields = (*cloze.TEXT_FIELDS, *layouts.QUESTION_FIELDS, "content")
    has_answer = rows[0].get(*layouts.ANSWER_FIELDS, default="") != ""
    if rows[0].get(*fields) is None or (has_answer and rows[0].get(*layouts.QUESTION_FIELDS) is not None):
        return probes.for_questions(layouts.read_items(rows))
    if has_answer:
        blanks = cloze.read_items(rows, None)
        return (probes.for_text(item.question.name, item.whole, item.fields) for item in blanks)
    return (probes.for_text(row.place, row.text(*fields), row.value) for row in rows)
