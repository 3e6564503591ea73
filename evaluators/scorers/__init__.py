"""Scorers: each grades one output of a model. This file lists those that `--scorer` takes by name."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from ...schemas.errors import InputError
from ...schemas.evaluation import Output, Score
from ...schemas.items import Item

ScoreFunction = Callable[[Item, Output], Score]

# Each name, with the module and the function. A module loads only when it is used.
SCORERS = {
    "choice": "choice:score",
    "number": "short_answer:score_number",
    "exact_match": "short_answer:score_exact_match",
    "rouge_l": "short_answer:score_rouge_l",
}


@cache
def find_scorer(name: str) -> ScoreFunction:
    if name not in SCORERS:
        raise InputError(
            f"There is no scorer {name}. Choose from auto, {', '.join(SCORERS)}, or give FILE.py:FUNCTION."
        )
    function: ScoreFunction = resolve_name(f"{__name__}.{SCORERS[name]}")
    return function
