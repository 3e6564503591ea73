"""`bench`: the user's own benchmark, from a file or a folder of them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ..evaluators.metrics.similarity.scoring import check_metrics
from ..evaluators.scripts import is_chinese
from ..evaluators.tasks.questions.grading import grade
from ..evaluators.tasks.questions.layouts import (
    ANSWER_FIELDS,
    HEADER_FIELDS,
    QUESTION_FIELDS,
    Item,
    read_items,
)
from ..evaluators.tasks.questions.prompts import Style, question_for, shots_for
from ..runner import questions
from ..runner.session import SweepContext
from ..schemas.requests import Answer, Assessment, Question
from ..schemas.results import Result
from ..schemas.settings.scoring import BenchSettings
from ..storage import items
from ..storage.reader import held, read_rows
from ..storage.suites import Part, find_parts


class _Entry(NamedTuple):
    item: Item
    shots: list[Item]
    subject: str
    chinese_file: bool


def run(settings: BenchSettings, sweep: SweepContext | None = None) -> Result:
    check_metrics(settings.metrics, settings.language)
    parts = find_parts(str(settings.benchmark))
    given = [] if settings.shots_from is None else find_parts(str(settings.shots_from))
    items.check_target(settings.items, *(part.path for part in parts + given))
    capabilities = [list(own) for _, own in groupby(parts, lambda part: part.name)]
    entries = [
        entry for own in capabilities for entry in _entries(own, given, len(capabilities) > 1, settings)
    ]

    def style(chat: bool) -> Style:
        return Style(settings.method, chat, settings.bos, tuple(settings.stop), settings.max_new_tokens)

    def graded(chat: bool, answers: Sequence[Answer]) -> Assessment:
        own = [entry.item for entry in entries]
        methods = [style(chat).method_for(item) for item in own]
        return grade(own, methods, answers, settings.metrics, settings.language, settings.seed)

    def asked(chat: bool) -> list[Question]:
        return [question_for(*entry, style(chat)) for entry in entries]

    recorded = ("benchmark", "shots", "shots_from", "stop", "max_new_tokens")
    return questions.run("bench", settings, settings.chat, asked, graded, recorded, sweep)


def _entries(parts: list[Part], given: list[Part], is_suite: bool, settings: BenchSettings) -> list[_Entry]:
    """Of one capability's files, the best split is evaluated, and a dev or train split gives shots."""
    # C-Eval's test split has no answers.
    if len({part.split for part in parts}) > 1 and not _has_answers(parts[0], settings):
        parts = [part for part in parts if part.split != parts[0].split]
    name, split = parts[0].name, parts[0].split

    def read(some: list[Part]) -> list[Item]:
        found = [
            item
            for part in some
            for item in read_items(held(read_rows(part.path, settings.encoding, HEADER_FIELDS)))
        ]
        return [replace(item, category=item.category or name) for item in found] if is_suite else found

    own = pool = read([part for part in parts if part.split == split])
    solved = [part for part in parts if part.split != split and part.split in ("dev", "train")]
    namesakes = [part for part in given if part.name == name]
    if settings.shots and (
        sources := [p for p in namesakes if p.split in ("dev", "train")] or namesakes or given or solved
    ):
        pool = read(sources)
    alike: dict[str, list[Item]] = {}
    for item in pool:
        alike.setdefault(item.category, []).append(item)
    chinese = 2 * sum(is_chinese(item.question) for item in own) > len(own)
    # A file's name is a subject only where it is named as published ones are: management_test.csv.
    subject = name if split and name in os.path.basename(parts[0].path) else ""
    return [
        _Entry(
            item,
            shots_for(item, alike.get(item.category, ()), pool, settings.shots),
            (subject if item.category in ("", name) and is_suite else item.category or subject).replace(
                "_", " "
            ),
            chinese,
        )
        for item in own[: settings.limit]
    ]


def _has_answers(part: Part, settings: BenchSettings) -> bool:
    row = next(read_rows(part.path, settings.encoding, HEADER_FIELDS))
    return not any(map(row.names, QUESTION_FIELDS)) or row.get(*ANSWER_FIELDS, default="") != ""
