"""A trial is one short training run of a study. These records describe its input and its result."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .conversations import Turns
from .generation import Checkpoint
from .keys import digest

TrainingDocument = str | Turns  # plain text, or a conversation, whose loss is on the replies only


@dataclass(frozen=True)
class InitialModel:
    """What training starts from: a checkpoint, or the files of a config and perhaps a tokenizer."""

    name: str
    checkpoint: Checkpoint | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    has_random_weights: bool = True

    @property
    def trust_remote_code(self) -> bool:
        if self.checkpoint:
            return self.checkpoint.trust_remote_code
        # Python files are collected only if the user allows them to run.
        return any(name.endswith(".py") for name in self.files)

    @property
    def key(self) -> str:
        identity = self.checkpoint.identity if self.checkpoint else None
        files = {name: content.hex() for name, content in self.files.items()}
        return digest(identity, files, self.has_random_weights)


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters. The field names are part of a trial's key."""

    lora: int | None  # the adapter's rank, or None to train all weights
    epochs: float
    learning_rate: float | None
    length: int | None  # tokens in a row
    batch_size: int


class Trial(NamedTuple):
    model: InitialModel
    recipe: Recipe
    documents: list[int]  # indices into the training set; with none, the untrained model is evaluated
    seed: int
    full_budget: bool = False  # count epochs over the whole training set, not over `documents`
    scores_training_set: bool = False  # also return the loss of every training document


class TrainingSize(NamedTuple):
    params: int
    tokens: int  # in the whole training set, by this model's tokenizer


class TrialResult(NamedTuple):
    tokens: int  # in the trial's documents
    trained: int  # tokens trained on, with repeats
    nats: list[float]  # the summed loss of each held-out document, then of each training one if asked for
    counts: list[int]  # how many tokens each of those sums covers


@dataclass(frozen=True)
class StudyData:
    training: list[TrainingDocument]
    held_out: list[TrainingDocument]
    removed: list[str]  # the names of held-out documents that were dropped because they occur in training
    key: str

    def details(self) -> dict[str, Any]:
        return {"held_out": {"documents": len(self.held_out), "removed": self.removed}}

    def note(self) -> str:
        return (
            f"{len(self.training):,} documents for training and {len(self.held_out):,} held out; "
            f"{len(self.removed):,} more were taken out of the held-out set because they occur in training."
        )
