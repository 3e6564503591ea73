"""A question of a benchmark, with its right answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .errors import InputError
from .evaluation import Output
from .keys import digest


@dataclass(frozen=True)
class Item:
    place: str  # its file and row
    id: str  # empty if its row has none
    question: str
    choices: tuple[str, ...]
    right: int | None  # the index of the right choice
    references: tuple[str, ...]  # the right answers to an open question
    passage: str
    system: str
    category: str
    is_arc: bool  # its choices are labelled objects, and are usually scored by their text
    fields: dict[str, Any]  # its row

    @cached_property
    def key(self) -> str:
        """The same item has the same key, however it is put to a model."""
        if not self.has_answer:  # a user's scorer grades it by other fields, so the id must tell
            return digest(self.passage, self.question, self.choices, self.id)
        return digest(self.passage, self.question or self.id, self.choices, self.right, self.references)

    @property
    def has_answer(self) -> bool:
        return self.right is not None or bool(self.references)

    def fields_for(self, output: Output) -> dict[str, Any]:
        """Return the row that a reply from a file came with, or else the item's."""
        return self.fields if output.fields is None else output.fields

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")
