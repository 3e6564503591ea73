"""Reads multiple-choice and open questions in the layouts that people publish and type them in."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from string import ascii_uppercase
from typing import Any

from ....schemas.conversations import TURN_FIELDS, read_turns
from ....schemas.errors import InputError
from ....schemas.items import Item
from ....schemas.numbers import decimal_mark, with_point
from ....schemas.rows import Row, as_list, indexes_by_name
from .choices import Choices, choice_field, listed_texts, nested, plain_text, read_choices, right_choices

QUESTION_FIELDS = ("question", "query", "prompt", "problem", "instruction", "input", "问题", "题目", "题干")
HEADER_FIELDS = (*QUESTION_FIELDS, *TURN_FIELDS)
ANSWER_FIELDS = (
    *("answer", "answers", "answerkey", "answer_key", "correct_answer", "references", "reference", "target"),
    *("response", "output", "label", "gold", "correct", "答案", "正确答案", "参考答案"),
)
ID_FIELDS = ("question_id", "task_id", "item_id", "unique_id", "id", "idx", "index", "编号", "题号")
_CATEGORY_FIELDS = ("category", "capability", "subject", "类别", "分类", "能力", "科目")


def read_items(
    rows: Iterable[Row], *, needs_questions: bool = True, needs_answers: bool = True, is_flat: bool = False
) -> list[Item]:
    """A part that is not needed is left empty if it cannot be read. Flat rows are one item each."""
    rows = list(rows) if is_flat else [row for outer in rows for row in _flattened(outer)]
    read_asked = read_question if needs_questions else partial(optional, read_question, default=("", ""))
    needs_choices = needs_questions or needs_answers
    choices = [
        read_choices(row) if needs_choices else optional(read_choices, row, default={}) for row in rows
    ]
    questions = [read_asked(row) for row in rows]
    if needs_answers:
        rights = right_choices(rows, choices, ANSWER_FIELDS)
    else:
        rights = optional(right_choices, rows, choices, ANSWER_FIELDS, default=[None] * len(rows))
    passages = [_passage(row) if needs_questions else optional(_passage, row, default="") for row in rows]
    items = [
        _item(*parts, needs_answers) for parts in zip(rows, questions, passages, choices, rights, strict=True)
    ]
    for category, indexes in indexes_by_name(item.category for item in items).items():
        for index in indexes:
            if items[index].category != category:  # it is spelled in another case
                items[index] = replace(items[index], category=category)
    if rows and rows[0].separator == ";":  # as spreadsheets save where the comma marks decimals
        mark = decimal_mark(text for item in items for text in item.references)
        items = [
            replace(item, references=tuple(with_point(row, text, mark) for text in item.references))
            for row, item in zip(rows, items, strict=True)
        ]
    return items


def optional[Value](read: Callable[..., Value], *arguments: Any, default: Value) -> Value:
    """Return what `read` gives, or the default if the row does not have it in a form that we know."""
    try:
        return read(*arguments)
    except InputError:
        return default


def id_of(row: Row, fields: Sequence[str] = ID_FIELDS) -> str:
    text = str(row.get(*fields, default="")).strip()
    whole = text.removesuffix(".0")  # pandas may write 1 as 1.0
    return whole if whole.isdigit() else text


def category_of(row: Row) -> str:
    return plain_text(row, row.get(*_CATEGORY_FIELDS, default="")) or row.sheet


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
    elif question is None and (turns := _turns_by_role(row)):
        question, system = turns.get("user"), turns.get("system", system)
    elif question is not None and "instruction" in row:  # Alpaca
        question = f"{plain_text(row, question)}\n{row.text('input')}"
    if question is None or not (text := plain_text(row, question)):
        raise row.lacks("a `question`")
    return text, system.strip()


def _turns_by_role(row: Row) -> dict[str, str]:
    """Return what each role says in an item that is written as a conversation."""
    turns = (read_turns(row) or ()) if row.get(*TURN_FIELDS) else ()
    if len(dict(turns)) != len(turns):
        raise row.error("`messages` must hold one turn of the user; give earlier turns as --shots")
    return dict(turns)


def _item(
    row: Row, asked: tuple[str, str], passage: str, choices: Choices, right: int | None, needs_answer: bool
) -> Item:
    question, system = asked
    references: tuple[str, ...] = ()
    if not choices:
        references = _references(row) if needs_answer else optional(_references, row, default=())
    return Item(
        place=row.place,
        id=id_of(row),
        question=question,
        choices=tuple(choices.values()),
        right=right,
        references=references,
        passage=passage,
        system=system,
        category=category_of(row),
        is_arc="answerkey" in row and bool(choice_field(row)),
        fields=row.value,
    )


def _passage(row: Row) -> str:
    return plain_text(row, row.get("context", "passage", "文章", "材料", default=""))


def _references(row: Row) -> tuple[str, ...]:
    if texts := listed_texts(row, ANSWER_FIELDS):
        return tuple(dict.fromkeys(texts))
    if reply := _turns_by_role(row).get("assistant"):
        return (reply,)
    raise row.lacks("an `answer`")
