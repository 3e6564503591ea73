"""Trials: what is trained, how, and what comes of it."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from .conversations import Turns
from .generation import Checkpoint
from .keys import digest

Lesson = str | Turns  # a plain text, or a conversation whose replies are learned


@dataclass(frozen=True)
class Start:
    """A checkpoint, or else the files of a config and perhaps a tokenizer."""

    name: str
    checkpoint: Checkpoint | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    is_random: bool = True

    @property
    def trust_remote_code(self) -> bool:
        """Code is among the files only if the user lets it run."""
        if self.checkpoint:
            return self.checkpoint.trust_remote_code
        return any(name.endswith(".py") for name in self.files)

    @property
    def key(self) -> str:
        files = {name: content.hex() for name, content in self.files.items()}
        return digest(self.checkpoint and self.checkpoint.identity, files, self.is_random)


@dataclass(frozen=True)
class Recipe:
    lora: int | None
    epochs: float
    learning_rate: float | None
    length: int | None
    batch_size: int

    @classmethod
    def of(cls, settings: object) -> Recipe:
        return cls(*(getattr(settings, own.name) for own in fields(cls)))


class Trial(NamedTuple):
    start: Start
    recipe: Recipe
    documents: list[int]  # places in the training set; none scores the model as it is
    seed: int
    full_budget: bool = False  # its epochs are those of the whole training set
    scores_all: bool = False  # it also gives the loss of each training document


class Facts(NamedTuple):
    params: int
    tokens: int  # in the whole training set


class Outcome(NamedTuple):
    tokens: int  # in the trial's documents
    trained: int  # tokens, with repeats
    nats: list[float]  # for each held-out document, and then each training one if asked
    counts: list[int]  # the tokens that those are over


@dataclass(frozen=True)
class Lessons:
    training: list[Lesson]
    held_out: list[Lesson]
    removed: list[str]  # the names of held-out documents that occur in training
    key: str

    def details(self) -> dict[str, Any]:
        return {"held_out": {"documents": len(self.held_out), "removed": self.removed}}

    def note(self) -> str:
        return (
            f"{len(self.training):,} documents for training and {len(self.held_out):,} held out; "
            f"{len(self.removed):,} more were taken out of the held-out set because they occur in training."
        )
