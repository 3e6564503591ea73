"""Which texts of a benchmark's item to look for, and in which text of a corpus's row."""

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
from .leaks import SHORTEST, SHORTEST_QUESTION, Answer
from .stock_words import own_length

_DISTINCTIVE = 64  # bytes of letters from which a question or a solution is unlikely to be a stock phrase


_SHORTEST_PAIR = 18  # bytes of a question and its answer
_OWN = 12  # bytes, stock words aside, that a short question and its answer must have between them
# Bytes before an answer: room for a chat template and "The correct answer is C", or for choices or reasons.
_NEAR, _FAR = 96, 400
_BLANK = re.compile(r"[(（]\s*[)）]|_{2,}")


class Part(NamedTuple):
    name: str
    text: bytes
    answer: Answer | None = None


class Probe(NamedTuple):
    name: str
    key: str  # as in the results of `bench`, `cloze` or `code`
    parts: list[Part]
    fields: dict[str, Any]


def _part(name: str, text: str, least: int = SHORTEST) -> list[Part]:
    """Return none if it is too short."""
    bare = letters.bare(text)
    return [Part(name, bare)] if len(bare) >= least else []


def searched_text(text: str, row: Row) -> str:
    """Choices in fields of their own are put after their question, which is where they are looked for."""
    whole = whole_text(text)
    if isinstance(text, Example):
        with suppress(InputError):  # a training row need not be a well-formed exam question
            if choices := read_choices(row):
                question, _ = read_question(row)
                return "\n".join((whole, question, *choices.values()))
    return whole


def for_questions(items: Sequence[Item]) -> Iterator[Probe]:
    for item in items:
        # A short question is often a stock phrase, or means little without its passage or its choices.
        if item.choices or item.passage:
            parts = _part("question", item.question, _DISTINCTIVE)
            parts = parts if parts and own_length(item.question) >= SHORTEST else []
        else:
            parts = _part("question", item.question)
        parts = parts or _with_choices(item) + _with_answers(item)
        if not item.choices:
            parts += _part("answer", item.references[0], 2 * _DISTINCTIVE)
        yield Probe(item.place, item.key, _part("passage", item.passage) + parts, item.fields)


def _with_choices(item: Item) -> list[Part]:
    if not item.choices or own_length(" ".join((item.question, *item.choices))) < _OWN:
        return []
    labelled = [chr(65 + at) + choice for at, choice in enumerate(item.choices)]
    texts = (item.question + "".join(choices) for choices in (item.choices, labelled))
    return [part for text in texts for part in _part("question_and_choices", text)]


def _with_answers(item: Item) -> list[Part]:
    question, asked, parts = letters.bare(item.question), own_length(item.question), []
    for answer in item.references if item.right is None else [item.choices[item.right]]:
        bare, answered = letters.bare(answer), own_length(answer)
        if not bare or asked + answered < _OWN or len(question + bare) < _SHORTEST_PAIR:
            continue
        if len(question) < SHORTEST_QUESTION:
            parts += _part("question_and_answer", item.question + answer)
            continue
        reach = _FAR if max(asked, answered) >= SHORTEST else _NEAR
        parts.append(Part("question_and_answer", question, Answer(bare, reach)))
        if blank := _BLANK.search(item.question):
            start, rest = item.question[: blank.start()], item.question[blank.end() :]
            parts += _part("question_and_answer", start + answer + rest) if letters.bare(rest) else []
    return parts


def for_problems(problems: Sequence[Problem]) -> Iterator[Probe]:
    for problem in problems:
        solution = (problem.reference or "").removeprefix(problem.prompt)
        parts = _part("prompt", problem.description or problem.prompt)
        parts += _part("solution", solution, _DISTINCTIVE)
        yield Probe(str(problem.task_id), problem.key, parts, problem.fields)


def for_text(name: str, text: str, fields: dict[str, Any]) -> Probe:
    return Probe(name, text_key(text), _part("text", text), fields)
