"""Reads multiple-choice and open questions in the layouts that people publish and type them in."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from ....schemas.conversations import TURN_FIELDS, read_turns
from ....schemas.keys import digest
from ....schemas.numbers import decimal_mark, with_point
from ....schemas.rows import Row, as_list, places_by_name
from .choices import Choices, choice_field, listed_texts, nested, plain_text, read_choices, right_choices

QUESTION_FIELDS = ("question", "query", "prompt", "problem", "instruction", "input", "问题", "题目", "题干")
HEADER_FIELDS = (*QUESTION_FIELDS, *TURN_FIELDS)
ANSWER_FIELDS = (
    *("answer", "answers", "answerkey", "answer_key", "correct_answer", "references", "reference", "target"),
    *("response", "output", "label", "gold", "correct", "答案", "正确答案", "参考答案"),
)
_CATEGORY_FIELDS = ("category", "capability", "subject", "类别", "分类", "能力", "科目")


@dataclass(frozen=True)
class Item:
    place: str
    question: str
    choices: tuple[str, ...]
    right: int | None  # the place of the right choice
    references: tuple[str, ...]  # the right answers to an open question
    passage: str
    system: str
    category: str
    is_arc: bool  # its choices are labelled objects, and are usually scored by their text
    fields: dict[str, Any]

    @property
    def key(self) -> str:
        """The same item has the same key, however it is put to a model."""
        return digest(self.passage, self.question, self.choices, self.right, self.references)


def read_items(given: Iterable[Row]) -> list[Item]:
    rows = [row for outer in given for row in _flattened(outer)]
    choices = [read_choices(row) for row in rows]
    questions = [read_question(row) for row in rows]
    rights = right_choices(rows, choices, ANSWER_FIELDS)
    items = [_item(*parts) for parts in zip(rows, questions, choices, rights, strict=True)]
    for category, places in places_by_name(item.category for item in items).items():
        for at in (at for at in places if items[at].category != category):
            items[at] = replace(items[at], category=category)
    if rows and rows[0].separator == ";":  # as spreadsheets save where the comma marks decimals
        mark = decimal_mark(text for item in items for text in item.references)
        items = [
            replace(item, references=tuple(with_point(row, text, mark) for text in item.references))
            for row, item in zip(rows, items, strict=True)
        ]
    return items


def _flattened(row: Row) -> Iterator[Row]:
    if isinstance(row.value, tuple):  # MMLU has no header
        cells = list(row.value)
        while cells and not cells[-1].strip():
            cells.pop()
        if len(cells) < 4 or not re.fullmatch(r"\s*[A-Za-z]\s*", cells[-1]):
            raise row.lacks(
                "a header with `question` and `answer`, or else MMLU's question, choices and letter"
            )
        options = dict(zip(ascii_uppercase, cells[1:-1], strict=False))
        yield Row(row.place, {"question": cells[0], **options, "answer": cells[-1]})
    elif not any(map(row.names, QUESTION_FIELDS)) and (
        inner := row.get("data", "paragraphs", "qas", "items", "questions", "examples")
    ):  # SQuAD nests its questions under their passage
        shared = {"context": row.get("context")} if "context" in row else {}
        for number, value in enumerate(as_list(inner), 1):
            yield from _flattened(
                Row(f"{row.place}.{number}", shared | value if isinstance(value, dict) else value)
            )
    else:
        yield row


def read_question(row: Row) -> tuple[str, str]:
    """Return the question and the system message."""
    question, system = nested(row.get(*QUESTION_FIELDS)), row.text("system")
    if isinstance(question, dict):
        question = question.get("stem")
    elif question is None and (said := _said(row)):
        question, system = said.get("user"), said.get("system", system)
    elif question is not None and "instruction" in row:  # Alpaca
        question = f"{plain_text(row, question)}\n{row.text('input')}"
    if question is None or not (text := plain_text(row, question)):
        raise row.lacks("a `question`")
    return text, system.strip()


def _said(row: Row) -> dict[str, str]:
    """Return what each role says in an item that is written as a conversation."""
    turns = (read_turns(row) or ()) if row.get(*TURN_FIELDS) else ()
    if len(dict(turns)) != len(turns):
        raise row.error("`messages` must hold one turn of the user; give earlier turns as --shots")
    return dict(turns)


def _item(row: Row, asked: tuple[str, str], choices: Choices, right: int | None) -> Item:
    references = [] if choices else listed_texts(row, ANSWER_FIELDS)
    if not (choices or references):
        if not (reply := _said(row).get("assistant")):
            raise row.lacks("an `answer`")
        references = [reply]
    options = choice_field(row)
    is_arc = "answerkey" in row and bool(options)
    passage = plain_text(row, row.get("context", "passage", "文章", "材料", default=""))
    category = plain_text(row, row.get(*_CATEGORY_FIELDS, default="")) or row.sheet
    texts, unique = tuple(choices.values()), tuple(dict.fromkeys(references))
    return Item(row.place, asked[0], texts, right, unique, passage, asked[1], category, is_arc, row.value)
