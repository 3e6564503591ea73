"""What the catalogue holds for each benchmark."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ...schemas.rows import Row


class Splits(NamedTuple):
    """Rows with the fields that a user's own file would have."""

    test: Sequence[Row]
    examples: Sequence[Row] = ()  # solved rows that the publishers set aside, which serve as shots


class Entry(NamedTuple):
    kind: Literal["code", "questions"]  # for `code` and `execute`, or for `bench` and `score`
    read: Callable[[], Splits]
    scorer: str = "auto"  # for questions, unless the user names another
