"""Reads an item's choices, and which of them its answer names."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import takewhile
from string import ascii_uppercase
from typing import Any, NamedTuple

from ....schemas.rows import Row, as_list, field_name, structured

_CHOICE_FIELD = re.compile(
    r"(?:option|choice|answer|选项)?_?([a-z])(?:选项)?|(?:option|choice|选项)_?(\d\d?)"
)
# Columns of choices are labelled with letters, or with numbers from 0 or from 1.
_LABEL_SERIES = (list(ascii_uppercase), list(map(str, range(27))), list(map(str, range(1, 27))))

Choices = dict[str, str]  # the choices' texts, by the labels that the file gives them


def nested(question: Any) -> Any:
    """Return an ARC question, an object with a `stem` and choices, parsed if it is text. Keep any other."""
    parsed = structured(question)
    return parsed if isinstance(parsed, dict) and "stem" in parsed else question


def plain_text(row: Row, value: Any) -> str:
    if isinstance(value, str) and value.isascii():  # the usual case, which needs no cleaning
        return value.strip()
    if isinstance(value, (dict, list)):
        raise row.error(f"expected a text, not {value!r:.60}")
    return Row(row.place, {"text": str(value)}).text("text").replace("\u00a0", " ").strip()


def listed_texts(row: Row, names: Sequence[str]) -> list[str]:
    """Return the non-empty texts in the first of these fields, which holds one or a list."""
    values = map(_text_field, as_list(_text_field(structured(row.get(*names)))))
    texts = [plain_text(row, value) for value in values if value is not None]
    return [text for text in texts if text]


def _text_field(value: Any) -> Any:
    return value.get("text") if isinstance(value, dict) else value


def choice_field(row: Row) -> Any:
    """Return the field that holds all the choices, or None if the row has none."""
    question = nested(row.get("question"))
    if isinstance(question, dict):
        field = question.get("choices")
    else:
        field = row.get("choices", "options", "candidates", "endings", "选项", "候选")
    return structured(field, never_text=True)


def read_choices(row: Row) -> Choices:
    choices = {
        str(label).upper(): "" if text is None else plain_text(row, text)
        for label, text in _labelled_choices(row)
    }
    while choices and not next(reversed(choices.values())):  # a table's last columns may be unused
        choices.popitem()
    if choices and not (all(choices.values()) and 2 <= len(choices) <= len(ascii_uppercase)):
        raise row.error(f"needs 2 to 26 choices, none of them empty, but has {list(choices.values())!r:.200}")
    return _without_label_prefixes(choices)


def _labelled_choices(row: Row) -> list[tuple[Any, Any]]:
    """Return each choice's label and text, from whichever layout the row has."""
    field = choice_field(row)
    if isinstance(field, str):
        separator = r"\n" if "\n" in field.strip() else r"[|｜]"
        field = [part for part in re.split(separator, field) if part.strip()]
    if isinstance(field, dict) and "text" in field:
        labels = as_list(field.get("label") or list(ascii_uppercase))
        return list(zip(labels, as_list(field["text"]), strict=False))
    if isinstance(field, dict):
        return list(field.items())
    if not field:
        return _choice_columns(row)
    labelled = []
    for index, choice in enumerate(as_list(field)):
        letter = chr(ord("A") + index)
        if isinstance(choice, dict):
            labelled.append((choice.get("label", letter), choice.get("text")))
        else:
            labelled.append((letter, choice))
    return labelled


def _without_label_prefixes(choices: Choices) -> Choices:
    """Turn "A. Paris" into "Paris", but only if every choice starts with its label."""
    stripped = {}
    for label, text in choices.items():
        match = re.fullmatch(
            rf"(?s)[(（]?{re.escape(label)}(?:[.:)）] |[．、：)）]|\.(?=[^\0-~]))\s*(.+)", text
        )
        if not match:
            return choices
        stripped[label] = match[1]
    return stripped


def _choice_columns(row: Row) -> list[tuple[Any, Any]]:
    """Read choices from columns such as `A` and `B`, or `option_1` and `option_2`."""
    fields = row.value if isinstance(row.value, dict) else {}
    columns = {}
    for name, value in fields.items():
        if match := _CHOICE_FIELD.fullmatch(field_name(name)):
            columns[(match[1] or match[2]).upper()] = value
    for series in _LABEL_SERIES:
        labels = list(takewhile(columns.__contains__, series))
        next_labels = series[len(labels) : len(labels) + 2]  # a column among these shows a gap
        if len(labels) > 1 and columns.keys().isdisjoint(next_labels):
            return [(label, columns[label]) for label in labels]
    if len(columns.keys() & set("ABCDE12345")) > 1:
        raise row.error(f"a column of choices is missing: there are only {', '.join(columns)}")
    return []


class _NumericAnswer(NamedTuple):
    """An answer that is a whole number, and no choice's label."""

    row: Row
    value: int
    choices: Choices
    is_json: bool  # a number in the file, and not text


def right_choices(rows: Sequence[Row], choices: Sequence[Choices], names: Sequence[str]) -> list[int | None]:
    """Return the index of each row's right choice, or None for a row without choices.

    An answer is a label, a choice's text or a position. Only the whole file shows what its numbers mean.
    """
    answers = {index: _only_answer(row, names) for index, row in enumerate(rows) if choices[index]}
    numeric = {}
    for index, answer in answers.items():
        if re.fullmatch(r"\d{1,9}", answer) and answer not in choices[index]:
            is_json = isinstance(rows[index].get(*names), int)
            numeric[index] = _NumericAnswer(rows[index], int(answer), choices[index], is_json)
    right = {}
    if numeric and _are_positions(numeric.values()):
        first = _first_position(list(numeric.values()))
        right = {index: number.value - first for index, number in numeric.items()}
    for index, answer in answers.items():
        if index not in right:
            right[index] = _choice_named_by(rows[index], answer, choices[index])
    return [right.get(index) for index in range(len(rows))]


def _are_positions(answers: Collection[_NumericAnswer]) -> bool:
    """Return whether an answer such as `2` is a position among the choices, and not a choice's text."""
    if all(answer.is_json and answer.value < len(answer.choices) for answer in answers):
        return True
    if all({f"{answer.value}", f"0{answer.value}"} & set(answer.choices.values()) for answer in answers):
        return False
    return all(answer.value <= len(answer.choices) for answer in answers)


def _only_answer(row: Row, names: Sequence[str]) -> str:
    texts = listed_texts(row, names)
    if len(texts) != 1:
        raise row.lacks("one right `answer`")
    return texts[0]


def _first_position(answers: list[_NumericAnswer]) -> int:
    """Return whether the file counts choices from 0 or from 1."""
    from_zero = any(answer.value == 0 for answer in answers)
    from_one = any(answer.value == len(answer.choices) for answer in answers)
    if from_zero != from_one:
        return 1 if from_one else 0
    if not from_zero and all(answer.is_json for answer in answers):
        return 0  # as in Hugging Face's datasets
    raise answers[0].row.error(
        f"the file does not show whether the answer {answers[0].value} counts from 0 or from 1. Use letters."
    )


def _choice_named_by(row: Row, answer: str, choices: Choices) -> int:
    labels, texts = list(choices), list(choices.values())
    if answer in labels:
        return labels.index(answer)
    if answer in texts:
        return texts.index(answer)
    # A label with decoration, such as "(b)", perhaps followed by its choice's text.
    if match := re.fullmatch(
        r"(?s)(?:选项)?\(?(\w)(?:[.):、]\s*(.*))?", unicodedata.normalize("NFKC", answer)
    ):
        label, text = match[1].upper(), match[2]
        for known_labels in (labels, list(ascii_uppercase[: len(labels)])):
            if label in known_labels:
                index = known_labels.index(label)
                if not text or text == unicodedata.normalize("NFKC", texts[index]):
                    return index
    folded = [text.casefold() for text in texts]
    if answer.casefold() in folded:
        return folded.index(answer.casefold())
    raise row.error(f"the answer {answer!r:.60} is not one of {', '.join(labels)}, nor the text of a choice")
