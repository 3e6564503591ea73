"""Grades a multiple-choice item, by the likeliest choice or by the one that a reply settles on."""

from collections.abc import Sequence
from string import ascii_uppercase

from ...schemas.evaluation import Output, Score
from ...schemas.items import Item
from ..reasoning import final_reply
from .answer_extraction import chosen


def score(item: Item, output: Output) -> Score:
    if item.right is None:
        raise item.error("the scorer `choice` needs choices, and the item has none")
    if output.loglikelihoods:
        index: int | None = _argmax(output.loglikelihoods)
    else:
        index = chosen(final_reply(output.text) or "", item.choices)
    is_right = index == item.right
    return Score(is_right, correct=is_right, prediction=None if index is None else ascii_uppercase[index])


def score_texts(item: Item, output: Output) -> Score:
    """Where the choices' own texts were scored, also choose by the log-likelihood per character."""
    pairs = zip(output.loglikelihoods, item.choices, strict=True)
    per_character = [loglikelihood / len(text) for loglikelihood, text in pairs]
    return score(item, output)._replace(values={"correct_norm": _argmax(per_character) == item.right})


def _argmax(values: Sequence[float]) -> int:
    return values.index(max(values))
