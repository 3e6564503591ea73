"""Finds a benchmark's questions, by name or in a file or a folder, and the solved items for their shots."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ....schemas.errors import InputError
from ....schemas.items import Item
from ....storage.reader import read_all, read_rows
from ....storage.suites import Part, find_parts
from ...catalogue import find_entry
from .layouts import ANSWER_FIELDS, HEADER_FIELDS, QUESTION_FIELDS, read_items

_SOLVED_SPLITS = ("dev", "train")


class Capability(NamedTuple):
    """The items of one file, or of the files of one name."""

    items: list[Item]
    solved: list[Item]  # to take shots from
    name: str  # in a suite, the category of each item that has none; else empty
    subject: str  # for the prompt's header, if the file is named as published ones are: management_test.csv


class QuestionFiles:
    """Finding the files reads none of them."""

    def __init__(self, benchmark: str, shots_from: str | None, encoding: str) -> None:
        self._encoding = encoding
        self._entry = None if os.path.exists(benchmark) else find_entry(benchmark)
        if self._entry and self._entry.kind != "questions":
            raise InputError(
                f"{benchmark} has code problems. Use `stagewise code` for a model, or "
                "`stagewise execute --extract` for replies."
            )
        self._parts = [] if self._entry else find_parts(benchmark)
        self._shot_parts = [] if shots_from is None else find_parts(shots_from)
        self.paths = [part.path for part in self._parts + self._shot_parts]
        self.scorer = self._entry.scorer if self._entry else "auto"

    def read(self, needs_answers: bool, needs_shots: bool) -> list[Capability]:
        if self._entry:
            splits = self._entry.read()
            items = read_items(splits.test, needs_answers=needs_answers)
            solved = self._read_parts(self._shot_parts, needs_answers) or read_items(splits.examples)
            return [Capability(items, solved or items, "", "")]
        groups = [list(parts) for _, parts in groupby(self._parts, lambda part: part.name)]
        is_suite = len(groups) > 1
        return [self._capability(parts, is_suite, needs_answers, needs_shots) for parts in groups]

    def _capability(
        self, parts: list[Part], is_suite: bool, needs_answers: bool, needs_shots: bool
    ) -> Capability:
        """The best split that has answers is evaluated. C-Eval's test split has none."""
        if len({part.split for part in parts}) > 1 and not self._has_answers(parts[0]):
            parts = [part for part in parts if part.split != parts[0].split]
        name, split = parts[0].name, parts[0].split
        category = name if is_suite else ""
        items = self._read_parts([part for part in parts if part.split == split], needs_answers, category)
        solved = items
        if needs_shots and (
            shot_parts := self._shots_for(name, [part for part in parts if part.split != split])
        ):
            solved = self._read_parts(shot_parts, needs_answers, category)
        is_subject = bool(split) and name in os.path.basename(parts[0].path)
        return Capability(items, solved, category, name if is_subject else "")

    def _shots_for(self, name: str, other_splits: Sequence[Part]) -> list[Part]:
        """`--shots-from` comes first, and in it a file of the capability's name."""
        same_name = [part for part in self._shot_parts if part.name == name]
        return _solved(same_name) or same_name or self._shot_parts or _solved(other_splits)

    def _read_parts(self, parts: Iterable[Part], needs_answers: bool, category: str = "") -> list[Item]:
        items = []
        for part in parts:
            rows = read_all(read_rows(part.path, self._encoding, HEADER_FIELDS))
            items += read_items(rows, needs_answers=needs_answers)
        if not category:
            return items
        return [replace(item, category=item.category or category) for item in items]

    def _has_answers(self, part: Part) -> bool:
        row = next(read_rows(part.path, self._encoding, HEADER_FIELDS))
        return not any(map(row.names, QUESTION_FIELDS)) or row.get(*ANSWER_FIELDS, default="") != ""


def _solved(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if part.split in _SOLVED_SPLITS]
