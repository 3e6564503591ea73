"""A probe holds the texts of a benchmark's item that are looked for in a training corpus."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ...schemas.errors import InputError
from ...schemas.examples import Example, whole_text
from ...schemas.items import Item
from ...schemas.keys import text_key
from ...schemas.problems import Problem
from ...schemas.rows import Row
from ..tasks.questions.choices import read_choices
from ..tasks.questions.layouts import read_question
from . import letters
from .leaks import MIN_LENGTH, MIN_QUESTION_LENGTH, RequiredAnswer
from .stock_words import informative_length

# All lengths are in bytes of `letters.bare`.
_DISTINCTIVE_LENGTH = 64  # from here on, a question or a solution is unlikely to be a stock phrase
# A short question is looked for with its answer, if the two together have this much.
_MIN_PAIR_LENGTH = 18
_MIN_INFORMATIVE_LENGTH = 12
# How far after its question an answer may stand.
_NEAR = 96  # room for a chat template and "The correct answer is C"
_FAR = 400  # room for the choices, or for reasoning
_BLANK = re.compile(r"[(（]\s*[)）]|_{2,}")


class Part(NamedTuple):
    name: str
    text: bytes
    answer: RequiredAnswer | None = None


class Probe(NamedTuple):
    name: str
    key: str  # as in the results of `bench`, `cloze` or `code`
    parts: list[Part]  # the item has leaked if any is found; empty if it is too short to look for
    fields: dict[str, Any]


def searched_text(text: str, row: Row) -> str:
    """Return the text of a corpus's row to search. Choices in other fields are put after their question."""
    whole = whole_text(text)
    if isinstance(text, Example):
        with suppress(InputError):  # a training row need not be a well-formed exam question
            if choices := read_choices(row):
                question, _ = read_question(row)
                return "\n".join((whole, question, *choices.values()))
    return whole


def for_questions(items: Sequence[Item]) -> Iterator[Probe]:
    for item in items:
        parts = _part_if_long("passage", item.passage)
        parts += _question_alone(item) or (_with_choices(item) + _with_answers(item))
        if not item.choices:
            parts += _part_if_long("answer", item.references[0], 2 * _DISTINCTIVE_LENGTH)
        yield Probe(item.place, item.key, parts, item.fields)


def for_problems(problems: Sequence[Problem]) -> Iterator[Probe]:
    for problem in problems:
        solution = (problem.reference or "").removeprefix(problem.prompt)
        parts = _part_if_long("prompt", problem.description or problem.prompt)
        parts += _part_if_long("solution", solution, _DISTINCTIVE_LENGTH)
        yield Probe(str(problem.task_id), problem.key, parts, problem.fields)


def for_text(name: str, text: str, fields: dict[str, Any]) -> Probe:
    return Probe(name, text_key(text), _part_if_long("text", text), fields)


def _part_if_long(name: str, text: str, min_length: int = MIN_LENGTH) -> list[Part]:
    bare = letters.bare(text)
    return [Part(name, bare)] if len(bare) >= min_length else []


def _question_alone(item: Item) -> list[Part]:
    if not (item.choices or item.passage):
        return _part_if_long("question", item.question)
    # A short question is often a stock phrase, or means little without its passage or its choices.
    parts = _part_if_long("question", item.question, _DISTINCTIVE_LENGTH)
    return parts if parts and informative_length(item.question) >= MIN_LENGTH else []


def _with_choices(item: Item) -> list[Part]:
    """Return the question followed by its choices, without and with their letters."""
    if not item.choices:
        return []
    if informative_length(" ".join((item.question, *item.choices))) < _MIN_INFORMATIVE_LENGTH:
        return []
    labelled = [chr(ord("A") + index) + choice for index, choice in enumerate(item.choices)]
    parts = _part_if_long("question_and_choices", item.question + "".join(item.choices))
    return parts + _part_if_long("question_and_choices", item.question + "".join(labelled))


def _with_answers(item: Item) -> list[Part]:
    """Return the question followed by each right answer, and with that answer in its blank."""
    question = letters.bare(item.question)
    question_information = informative_length(item.question)
    answers = item.references if item.right is None else [item.choices[item.right]]
    parts = []
    for answer in answers:
        bare_answer = letters.bare(answer)
        answer_information = informative_length(answer)
        if (
            not bare_answer
            or question_information + answer_information < _MIN_INFORMATIVE_LENGTH
            or len(question) + len(bare_answer) < _MIN_PAIR_LENGTH
        ):
            continue
        if len(question) < MIN_QUESTION_LENGTH:
            parts += _part_if_long("question_and_answer", item.question + answer)
            continue
        distance = _FAR if max(question_information, answer_information) >= MIN_LENGTH else _NEAR
        parts.append(Part("question_and_answer", question, RequiredAnswer(bare_answer, distance)))
        if blank := _BLANK.search(item.question):
            before = item.question[: blank.start()]
            after = item.question[blank.end() :]
            if letters.bare(after):
                parts += _part_if_long("question_and_answer", before + answer + after)
    return parts
