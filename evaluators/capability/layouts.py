"""Reads multiple-choice and open questions in the layouts that people publish and type them in."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from ...schemas.keys import digest
from ...schemas.rows import Row, field_name, structured

QUESTION_FIELDS = ("question", "query", "prompt", "problem", "instruction", "input", "问题", "题目", "题干")
ANSWER_FIELDS = (
    *("answer", "answers", "answerkey", "answer_key", "correct_answer", "references", "reference", "target"),
    *("response", "output", "label", "gold", "correct", "答案", "正确答案", "参考答案"),
)
_CATEGORY_FIELDS = ("category", "capability", "subject", "类别", "分类", "能力", "科目")
_CHOICE_FIELD = re.compile(
    r"(?:option|choice|answer|选项)?_?([a-z])(?:选项)?|(?:option|choice|选项)_?(\d\d?)"
)

Choices = dict[str, str]  # texts by the file's own labels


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
    questions = [_question(row) for row in rows]
    rights = right_choices(rows, choices, ANSWER_FIELDS)
    return [_item(*parts) for parts in zip(rows, questions, choices, rights, strict=True)]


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
        for number, value in enumerate(inner if isinstance(inner, list) else [inner], 1):
            yield from _flattened(
                Row(f"{row.place}.{number}", shared | value if isinstance(value, dict) else value)
            )
    else:
        yield row


def _question(row: Row) -> tuple[str, str]:
    """Return the question and the system message."""
    question, system = row.get(*QUESTION_FIELDS), row.text("system")
    if isinstance(question, dict):
        question = question.get("stem")
    elif question is None and isinstance(messages := row.get("messages"), list):
        turns = [Row(row.place, message) for message in messages]
        said = {turn.text("role"): turn.text("content") for turn in turns}
        if len(said) != len(turns):
            raise row.error("`messages` must hold one turn of the user; give earlier turns as --shots")
        question, system = said.get("user"), said.get("system", system)
    elif question is not None and "instruction" in row:  # Alpaca
        question = f"{_text(row, question)}\n{row.text('input')}"
    if question is None or not (text := _text(row, question)):
        raise row.lacks("a `question`")
    return text, system.strip()


def _item(row: Row, asked: tuple[str, str], choices: Choices, right: int | None) -> Item:
    references = [] if choices else listed_texts(row, ANSWER_FIELDS)
    if not (choices or references):
        said = [Row(row.place, message) for message in row.get("messages", default=())]
        references = [turn.text("content") for turn in said if turn.text("role") == "assistant"]
        if not references:
            raise row.lacks("an `answer`")
    options = _choice_field(row)
    is_arc = "answerkey" in row and bool(options)
    passage = _text(row, row.get("context", "passage", "文章", "材料", default=""))
    category = _text(row, row.get(*_CATEGORY_FIELDS, default="")) or row.sheet
    texts, unique = tuple(choices.values()), tuple(dict.fromkeys(references))
    return Item(row.place, asked[0], texts, right, unique, passage, asked[1], category, is_arc, row.value)


def _text(row: Row, value: Any) -> str:
    if isinstance(value, (dict, list)):
        raise row.error(f"expected a text, not {value!r:.60}")
    return Row(row.place, {"text": str(value)}).text("text").replace("\u00a0", " ").strip()


def listed_texts(row: Row, names: Sequence[str]) -> list[str]:
    value = structured(row.get(*names))
    value = value.get("text") if isinstance(value, dict) else value
    values = [each.get("text") if isinstance(each, dict) else each for each in _as_list(value)]
    return [text for each in values if each is not None and (text := _text(row, each))]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _choice_field(row: Row) -> Any:
    question = row.get("question")
    own = row.get("choices", "options", "candidates", "endings", "选项", "候选")
    return structured(question.get("choices") if isinstance(question, dict) else own)


def read_choices(row: Row) -> Choices:
    given = _choice_field(row)
    if isinstance(given, str):
        given = [
            part for part in re.split(r"\n" if "\n" in given.strip() else r"[|｜]", given) if part.strip()
        ]
    pairs: list[tuple[Any, Any]]
    if isinstance(given, dict) and "text" in given:
        pairs = list(zip(given.get("label") or ascii_uppercase, _as_list(given["text"]), strict=False))
    elif isinstance(given, dict):
        pairs = list(given.items())
    elif given:
        pairs = [
            (each.get("label", chr(65 + at)), each.get("text"))
            if isinstance(each, dict)
            else (chr(65 + at), each)
            for at, each in enumerate(_as_list(given))
        ]
    else:
        pairs = _choice_columns(row)
    choices = {str(label).upper(): "" if text is None else _text(row, text) for label, text in pairs}
    while choices and not next(reversed(choices.values())):
        choices.popitem()
    if choices and not (all(choices.values()) and 2 <= len(choices) <= len(ascii_uppercase)):
        raise row.error(f"needs 2 to 26 choices, none of them empty, but has {list(choices.values())!r:.200}")
    bare = [
        re.fullmatch(rf"(?s)[(（]?{re.escape(label)}(?:[.:)）] |[．、：)）]|\.(?=[^\0-~]))\s*(.+)", text)
        for label, text in choices.items()
    ]
    return (
        {label: match[1] for label, match in zip(choices, bare, strict=True) if match}
        if all(bare)
        else choices
    )


def _choice_columns(row: Row) -> list[tuple[Any, Any]]:
    fields = row.value if isinstance(row.value, dict) else {}
    matches = [(_CHOICE_FIELD.fullmatch(field_name(name)), value) for name, value in fields.items()]
    found = {(match[1] or match[2]).upper(): value for match, value in matches if match}
    for labels in (list(ascii_uppercase), list(map(str, range(27))), list(map(str, range(1, 27)))):
        taken = list(takewhile(found.__contains__, labels))
        if len(taken) > 1 and found.keys().isdisjoint(labels[len(taken) :][:2]):
            return [(label, found[label]) for label in taken]
    if len(found.keys() & set("ABCDE12345")) > 1:
        raise row.error(f"a column of choices is missing: there are only {', '.join(found)}")
    return []


def right_choices(rows: Sequence[Row], choices: Sequence[Choices], names: Sequence[str]) -> list[int | None]:
    """An answer is a label, a choice's text or a number. The whole file shows what numbers mean."""
    answers = [
        (at, _only_answer(row, names), isinstance(row.get(*names), int))
        for at, row in enumerate(rows)
        if choices[at]
    ]
    rights: list[int | None] = [None] * len(rows)
    # `2` is a text if every such answer is one of its choices and none is a JSON number beside texts.
    numbered = [
        (at, int(text), is_number)
        for at, text, is_number in answers
        if re.fullmatch(r"\d+", text) and text not in choices[at]
    ]
    are_places = any(
        str(number) not in choices[at].values() and f"0{number}" not in choices[at].values()
        for at, number, _ in numbered
    )
    are_places &= all(number <= len(choices[at]) for at, number, _ in numbered)
    if are_places or (
        numbered and all(is_number and number < len(choices[at]) for at, number, is_number in numbered)
    ):
        first = _first_number(
            [(rows[at], number, len(choices[at]), is_number) for at, number, is_number in numbered]
        )
        for at, number, _ in numbered:
            rights[at] = number - first
    for at, text, _ in answers:
        if rights[at] is None:
            rights[at] = _named(rows[at], text, choices[at])
    return rights


def _only_answer(row: Row, names: Sequence[str]) -> str:
    texts = listed_texts(row, names)
    if len(texts) != 1:
        raise row.lacks("one right `answer`")
    return texts[0]


def _first_number(numbered: list[tuple[Row, int, int, bool]]) -> int:
    from_zero = any(number == 0 for _, number, _, _ in numbered)
    from_one = any(number == count for _, number, count, _ in numbered)
    if from_zero != from_one:
        return int(from_one)
    if not from_zero and all(is_number for *_, is_number in numbered):
        return 0  # as in Hugging Face's datasets
    row, number, *_ = numbered[0]
    raise row.error(
        f"the file does not show whether the answer {number} counts from 0 or from 1. Use letters."
    )


def _named(row: Row, answer: str, choices: Choices) -> int:
    labels, texts = list(choices), list(choices.values())
    plain = unicodedata.normalize("NFKC", answer)
    label = re.fullmatch(r"(?s)(?:选项)?\(?(\w)(?:[.):、]\s*(.*))?", plain)
    folded = [text.casefold() for text in texts]
    if answer in labels:
        return labels.index(answer)
    if answer in texts:
        return texts.index(answer)
    for names in (labels, list(ascii_uppercase[: len(labels)])):
        if label and label[1].upper() in names:
            at = names.index(label[1].upper())
            if label[2] in (None, "", unicodedata.normalize("NFKC", texts[at])):
                return at
    if answer.casefold() in folded:
        return folded.index(answer.casefold())
    raise row.error(f"the answer {answer!r:.60} is not one of {', '.join(labels)}, nor the text of a choice")
