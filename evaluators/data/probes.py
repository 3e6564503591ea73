"""Which texts of a benchmark's item to look for in a corpus."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...schemas.keys import text_key
from ...schemas.problems import Problem
from ..capability.layouts import Item
from . import letters
from .leaks import SHORTEST

_DISTINCTIVE = 64  # bytes of letters from which a question or a solution is unlikely to be a stock phrase


class Probe(NamedTuple):
    name: str
    key: str  # as in the results of `bench`, `cloze` or `code`
    parts: dict[str, bytes]
    fields: dict[str, Any]


def _probe(name: str, key: str, fields: dict[str, Any], **parts: tuple[str, int]) -> Probe:
    bare = {part: (letters.bare(text), least) for part, (text, least) in parts.items()}
    return Probe(
        name, key, {part: text for part, (text, least) in bare.items() if len(text) >= least}, fields
    )


def for_questions(items: Sequence[Item]) -> Iterator[Probe]:
    for item in items:
        # A short question is often a stock phrase, or means little without its passage or its choices.
        least = _DISTINCTIVE if item.choices or item.passage else SHORTEST
        answer, labelled = "".join(item.choices or item.references[:1]), ""
        if len(letters.bare(item.question)) >= least:
            answer = "" if item.choices else answer
            parts = {"question": (item.question, least), "answer": (answer, 2 * _DISTINCTIVE)}
        else:
            labelled = "".join(chr(65 + at) + choice for at, choice in enumerate(item.choices))
            parts = {"question_and_answer": (item.question + answer, SHORTEST)}
            parts |= {"question_and_choices": (item.question + labelled, SHORTEST)} if labelled else {}
        yield _probe(item.place, item.key, item.fields, passage=(item.passage, SHORTEST), **parts)


def for_problems(problems: Sequence[Problem]) -> Iterator[Probe]:
    for problem in problems:
        solution = (problem.reference or "").removeprefix(problem.prompt)
        yield _probe(
            str(problem.task_id),
            problem.key,
            problem.fields,
            prompt=(problem.description or problem.prompt, SHORTEST),
            solution=(solution, _DISTINCTIVE),
        )


def for_text(name: str, text: str, fields: dict[str, Any]) -> Probe:
    return _probe(name, text_key(text), fields, text=(text, SHORTEST))
