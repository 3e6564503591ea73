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

Choices = dict[str, str]  # texts by the file's own labels


def nested(question: Any) -> Any:
    """ARC's question is an object with its choices, also in a cell."""
    found = structured(question)
    return found if isinstance(found, dict) and "stem" in found else question


def plain_text(row: Row, value: Any) -> str:
    if isinstance(value, (dict, list)):
        raise row.error(f"expected a text, not {value!r:.60}")
    return Row(row.place, {"text": str(value)}).text("text").replace("\u00a0", " ").strip()


def listed_texts(row: Row, names: Sequence[str]) -> list[str]:
    value = structured(row.get(*names))
    value = value.get("text") if isinstance(value, dict) else value
    values = [each.get("text") if isinstance(each, dict) else each for each in as_list(value)]
    return [text for each in values if each is not None and (text := plain_text(row, each))]


def choice_field(row: Row) -> Any:
    question = nested(row.get("question"))
    own = row.get("choices", "options", "candidates", "endings", "选项", "候选")
    return structured(question.get("choices") if isinstance(question, dict) else own, never_text=True)


def read_choices(row: Row) -> Choices:
    given = choice_field(row)
    if isinstance(given, str):
        given = [
            part for part in re.split(r"\n" if "\n" in given.strip() else r"[|｜]", given) if part.strip()
        ]
    pairs: list[tuple[Any, Any]]
    if isinstance(given, dict) and "text" in given:
        pairs = list(
            zip(as_list(given.get("label") or list(ascii_uppercase)), as_list(given["text"]), strict=False)
        )
    elif isinstance(given, dict):
        pairs = list(given.items())
    elif given:
        pairs = [
            (each.get("label", chr(65 + at)), each.get("text"))
            if isinstance(each, dict)
            else (chr(65 + at), each)
            for at, each in enumerate(as_list(given))
        ]
    else:
        pairs = _choice_columns(row)
    choices = {str(label).upper(): "" if text is None else plain_text(row, text) for label, text in pairs}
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


class _Number(NamedTuple):
    """An answer that is a whole number, and no choice's label."""

    row: Row
    value: int
    choices: Choices
    is_json: bool


def right_choices(rows: Sequence[Row], choices: Sequence[Choices], names: Sequence[str]) -> list[int | None]:
    """An answer is a label, a choice's text or a number. The whole file shows what numbers mean."""
    answers = {at: _only_answer(row, names) for at, row in enumerate(rows) if choices[at]}
    numbers = {
        at: _Number(rows[at], int(text), choices[at], isinstance(rows[at].get(*names), int))
        for at, text in answers.items()
        if re.fullmatch(r"\d{1,9}", text) and text not in choices[at]
    }
    places = {}
    if numbers and _are_places(numbers.values()):
        first = _first_number(list(numbers.values()))
        places = {at: number.value - first for at, number in numbers.items()}
    places |= {at: _named(rows[at], text, choices[at]) for at, text in answers.items() if at not in places}
    return list(map(places.get, range(len(rows))))


def _are_places(numbers: Collection[_Number]) -> bool:
    """`2` is a choice's text if every such answer is one, unless all are JSON numbers that can be places."""
    if all(own.is_json and own.value < len(own.choices) for own in numbers):
        return True
    are_texts = all({f"{own.value}", f"0{own.value}"} & set(own.choices.values()) for own in numbers)
    return not are_texts and all(own.value <= len(own.choices) for own in numbers)


def _only_answer(row: Row, names: Sequence[str]) -> str:
    texts = listed_texts(row, names)
    if len(texts) != 1:
        raise row.lacks("one right `answer`")
    return texts[0]


def _first_number(numbers: list[_Number]) -> int:
    from_zero = any(own.value == 0 for own in numbers)
    from_one = any(own.value == len(own.choices) for own in numbers)
    if from_zero != from_one:
        return int(from_one)
    if not from_zero and all(own.is_json for own in numbers):
        return 0  # as in Hugging Face's datasets
    raise numbers[0].row.error(
        f"the file does not show whether the answer {numbers[0].value} counts from 0 or from 1. Use letters."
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
