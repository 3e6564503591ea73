"""Chooses the scorer of each question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....schemas.evaluation import Output, Score
from ....schemas.items import Item
from ....schemas.rows import indexes_by_name
from ...scorers import choice, find_scorer
from ...scorers.short_answer import has_number_answer
from ...scorers.user_file import is_scorer_file
from ...scorers.user_function import UserFunction


@dataclass(frozen=True)
class BuiltInScorers:
    names: list[str]  # of each item's scorer
    by_text: frozenset[int] = frozenset()  # the items whose choices' own texts were scored

    def with_methods(self, methods: Sequence[str]) -> BuiltInScorers:
        """Take how each item's choice is made."""
        return replace(
            self, by_text=frozenset(index for index, method in enumerate(methods) if method == "text")
        )

    def __call__(self, item: Item, output: Output) -> Score:
        if output.item in self.by_text:
            return choice.score_texts(item, output)
        return find_scorer(self.names[output.item])(item, output)


def user_function(scorer: str | Callable[..., Any]) -> UserFunction | None:
    """Return the user's own scorer, or None if `scorer` is the name of one of ours."""
    if callable(scorer) or is_scorer_file(scorer):
        return UserFunction(scorer)
    if scorer != "auto":
        find_scorer(scorer)
    return None


def choose_scorers(items: Sequence[Item], name: str) -> BuiltInScorers:
    """With `auto`, open questions are graded as numbers only if all those of their category are numbers."""
    if name != "auto":
        for index, item in enumerate(items):  # a scorer refuses an item that it cannot grade
            find_scorer(name)(item, Output(index, index, ""))
        return BuiltInScorers([name] * len(items))
    names = ["choice"] * len(items)
    for indexes in indexes_by_name(item.category or "other" for item in items).values():
        open_indexes = [index for index in indexes if not items[index].choices]
        are_numbers = all(has_number_answer(items[index]) for index in open_indexes)
        for index in open_indexes:
            names[index] = "number" if are_numbers else "rouge_l"
    return BuiltInScorers(names)
