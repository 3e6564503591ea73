"""Chooses the solved items that come before each question in its prompt."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from ....schemas.errors import InputError
from ....schemas.items import Item
from ...scripts import is_chinese
from .benchmark import Capability


class ItemInContext(NamedTuple):
    item: Item
    shots: list[Item]
    subject: str  # for the prompt's header
    in_chinese_file: bool


def with_shots(capability: Capability, count: int, limit: int | None) -> Iterator[ItemInContext]:
    """Yield the first `limit` items. Each gets its shots from its own category, as far as that has enough."""
    solved_by_category: dict[str, list[Item]] = {}
    for shot in capability.solved:
        solved_by_category.setdefault(shot.category, []).append(shot)
    chinese_items = sum(is_chinese(item.question) for item in capability.items)
    in_chinese_file = chinese_items > len(capability.items) / 2
    for item in capability.items[:limit]:
        same_category = solved_by_category.get(item.category, ())
        others = (shot for shot in capability.solved if shot.category != item.category)
        shots = _first_fair_shots(item, chain(same_category, others), count)
        subject = capability.subject if item.category in ("", capability.name) else item.category
        yield ItemInContext(item, shots, subject.replace("_", " "), in_chinese_file)


def _first_fair_shots(item: Item, candidates: Iterable[Item], count: int) -> list[Item]:
    shots = list(islice((shot for shot in candidates if _is_fair(shot, item)), count))
    if len(shots) < count:
        raise InputError(
            f"--shots {count} needs that many other items of the same kind, and {item.place} has "
            f"{len(shots)}. Lower it, or give more with --shots-from."
        )
    return shots


def _is_fair(shot: Item, item: Item) -> bool:
    """Whether the shot is solved, of the item's kind, and no duplicate of it."""
    if not shot.has_answer or bool(shot.choices) != bool(item.choices):
        return False
    if _folded(shot.passage + shot.question) != _folded(item.passage + item.question):
        return True
    if shot.right is None or item.right is None:
        return False
    # Many different items ask `Which of these is true?`.
    has_same_answer = _folded(shot.choices[shot.right]) == _folded(item.choices[item.right])
    has_same_choices = set(map(_folded, shot.choices)) == set(map(_folded, item.choices))
    return not (has_same_answer or has_same_choices)


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".?!:。_()")
