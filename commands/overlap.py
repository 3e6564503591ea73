"""`overlap`: find a benchmark's items in a training corpus, which is streamed."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any, NamedTuple

from ..cluster.parallel_map import open_mapper
from ..evaluators.catalogue import is_named
from ..evaluators.data import probes
from ..evaluators.data.leaks import LeakIndex, RequiredAnswer
from ..evaluators.data.probes import Probe
from ..evaluators.metrics.statistics import bounded_mean
from ..evaluators.tasks.cloze import items as cloze
from ..evaluators.tasks.code.benchmark import Benchmark, read_benchmark
from ..evaluators.tasks.questions import layouts
from ..report.progress import Progress
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.settings.data import OverlapSettings
from ..storage import items
from ..storage.corpus import Corpus, Document, in_batches
from ..storage.reader import holds_records, read_all, read_rows
from ..storage.suites import find_parts
from . import results

_COLUMNS = ("item", "item_key", "leaked", "part", "share", "document", "file", "position", "documents")
_RECORDED_SETTINGS = ("corpus", "benchmark", "field", "split", "threshold", "limit")
_TEST_FIELDS = ("test", "tests", "test_list", "entry_point", "input_output", "public_tests")
_HEADER_FIELDS = (*layouts.HEADER_FIELDS, *cloze.TEXT_FIELDS, "content", "task_id")
_MAX_LISTED = 20  # leaked items in the notes

type _Query = tuple[bytes, RequiredAnswer | None]  # a text to look for, and what must follow it


class _Matches(NamedTuple):
    """Queries go by their numbers."""

    closest: dict[int, dict[str, Any]]  # the document that holds the most of each query that was found
    document_counts: Counter[int]  # how many documents hold each
    documents_read: int


def run(settings: OverlapSettings) -> Result:
    corpus = Corpus.find(settings.corpus, settings.field, settings.split, settings.encoding)
    items.check_target(settings.items, settings.benchmark, *corpus.files)
    item_probes = list(islice(_read_probes(str(settings.benchmark), settings.encoding), settings.limit))
    # Items may share a passage, which is then looked for only once.
    queries = dict.fromkeys((part.text, part.answer) for probe in item_probes for part in probe.parts)
    if not queries:
        raise InputError(f"{settings.benchmark} has no item that is long enough to look for")
    index = LeakIndex([text for text, _ in queries], settings.threshold, [answer for _, answer in queries])
    matches = _search(corpus, index, settings.address, settings.quiet)
    if not matches.documents_read:
        raise InputError(f"{settings.corpus} holds no text")

    query_numbers = {query: number for number, query in enumerate(queries)}
    lines = [_item_line(probe, query_numbers, matches) for probe in item_probes]
    leaked = [line for line in lines if line["leaked"]]
    checked = [line["leaked"] for line in lines if line["leaked"] is not None]
    unchecked = len(lines) - len(checked)

    notes = [
        f"{len(leaked):,} of {len(checked):,} items occur in the corpus "
        f"of {matches.documents_read:,} documents."
    ]
    for line in leaked[:_MAX_LISTED]:
        notes.append(f"{line['item']}: {line['share']:.0%} of its {line['part']} is in {line['document']}")
    if len(leaked) > _MAX_LISTED and not settings.items:
        notes.append("Pass --items FILE to list them all.")
    if unchecked:
        notes.append(f"{unchecked:,} more items are too short to tell from chance.")
    result = Result(
        {"leaked": bounded_mean(checked)},
        len(lines),
        settings={name: getattr(settings, name) for name in _RECORDED_SETTINGS},
        details={"leaked": len(leaked), "unchecked": unchecked, "documents": matches.documents_read},
        notes=notes,
        folder=None if settings.out is None else str(settings.out),
        _read=lambda: results.as_table(lines, _COLUMNS),
    )
    results.write_items(settings.items, lines)
    return results.save("overlap", result, [(line["item_key"], line["document"]) for line in lines])


def _item_line(probe: Probe, query_numbers: dict[_Query, int], matches: _Matches) -> dict[str, Any]:
    """Report the item's best match. `leaked` stays None if no part is long enough to look for."""
    line = probe.fields | dict.fromkeys(_COLUMNS)
    line |= {"item": probe.name, "item_key": probe.key, "documents": 0}
    if probe.parts:
        line["leaked"] = False
    for part in probe.parts:
        query = query_numbers[part.text, part.answer]
        match = matches.closest.get(query)
        if match and match["share"] > (line["share"] or 0):
            line |= match | {"leaked": True, "part": part.name, "documents": matches.document_counts[query]}
    return line


def _search(corpus: Corpus, index: LeakIndex, address: str | None, quiet: bool) -> _Matches:
    # Workers get only the texts. The documents wait here until their batch comes back, which is in order.
    pending_documents = deque[Document]()
    pending_sizes = deque[int]()

    def texts() -> Iterator[str]:
        for document in corpus:
            pending_documents.append(document)
            yield probes.searched_text(document.text, document.row)

    def batches() -> Iterator[list[str]]:
        for batch in in_batches(texts()):
            pending_sizes.append(len(batch))
            yield batch

    closest: dict[int, dict[str, Any]] = {}
    document_counts = Counter[int]()
    documents_read = 0
    with Progress(quiet) as progress, open_mapper(address, threads=True) as mapper:
        progress.follow("documents", None, lambda: documents_read)
        for leaks in mapper(index.search, batches()):
            documents = [pending_documents.popleft() for _ in range(pending_sizes.popleft())]
            documents_read += len(documents)
            for query, position, share in sorted(leaks):
                document_counts[query] += 1
                if query not in closest or share > closest[query]["share"]:
                    document = documents[position]
                    closest[query] = {
                        "share": share,
                        "document": document.name,
                        "file": corpus.files[document.file],
                        "position": document.position,
                    }
    return _Matches(closest, document_counts, documents_read)


def _read_probes(source: str, encoding: str) -> Iterator[Probe]:
    if is_named(source):
        yield from probes.for_problems(read_benchmark(source, encoding).problems)
    elif os.path.isfile(source) and not holds_records(source, encoding, _HEADER_FIELDS):
        for document in Corpus([source], None, "lines", encoding):
            yield probes.for_text(document.name, document.text, document.row.value)
    else:
        for _, group in groupby(find_parts(source), lambda part: part.name):
            splits = list(group)
            # It is no leak to train on the dev and train splits, unless there is no other.
            test_splits = [part for part in splits if part.split not in ("dev", "train")]
            for part in test_splits or splits:
                yield from _file_probes(part.path, encoding)


def _file_probes(path: str, encoding: str) -> Iterator[Probe]:
    """The first row tells whether the file holds code problems, questions, cloze items or plain texts."""
    rows = read_all(read_rows(path, encoding, _HEADER_FIELDS))
    first = rows[0]
    if any(map(first.names, _TEST_FIELDS)):
        return probes.for_problems(Benchmark(path, rows).problems)
    text_fields = (*cloze.TEXT_FIELDS, *layouts.QUESTION_FIELDS, "content")
    has_text = first.get(*text_fields) is not None
    has_question = first.get(*layouts.QUESTION_FIELDS) is not None
    has_answer = first.get(*layouts.ANSWER_FIELDS, default="") != ""
    if not has_text or (has_question and has_answer):
        return probes.for_questions(layouts.read_items(rows))
    if has_answer:
        cloze_items = cloze.read_items(rows, None)
        return (probes.for_text(item.question.name, item.whole, item.fields) for item in cloze_items)
    return (probes.for_text(row.place, row.text(*text_fields), row.value) for row in rows)
