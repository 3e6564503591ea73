"""What the runner asks of a model, and what the model answers."""

from dataclasses import dataclass
from typing import NamedTuple

from .generation import Prompt, SampleRequest


@dataclass(frozen=True)
class Question:
    """The continuations are scored. Without any, the model writes its greedy answer."""

    name: str
    text: str
    continuations: tuple[str, ...] = ()
    header: str = ""
    shots: tuple[tuple[str, str], ...] = ()  # each as it is asked, and its answer
    passage: str = ""  # comes just before the text, and may lose its start
    system: str = ""
    chat: bool = False
    bos: bool | None = None  # None leaves it to the tokenizer or the template
    stop: tuple[str, ...] = ()
    max_new_tokens: int = 0

    def prompt(self, dropped_shots: int = 0, passage_start: int = 0) -> Prompt:
        """The last shots are dropped first, so that the others stay a prefix that questions share."""
        shots = self.shots[: len(self.shots) - dropped_shots]
        question = self.passage[passage_start:] + self.text
        if self.chat:
            first, *rest = [*(turn for shot in shots for turn in shot), question]
            turns = (self.header + first, *rest)
            return Prompt(self.name, turns=turns, system=self.system, stop=self.stop, is_question=True)
        solved = "".join(f"{asked}{answer}\n\n" for asked, answer in shots)
        system = f"{self.system}\n\n" if self.system else ""
        text = system + self.header + solved + question
        return Prompt(self.name, text, bos=self.bos, stop=self.stop, is_question=True)


@dataclass(frozen=True)
class Windows:
    size: int  # tokens that the model sees at once
    stride: int  # new tokens in each window after the first
    bos: bool
    el2n: bool = False  # also sum the distances between the predicted and the true tokens


class PerplexityRequest(NamedTuple):
    """A share of a document's windows, so that a long one spreads over replicas and resumes."""

    text: str
    windows: Windows
    part: int = 0
    parts: int = 1


class MemorizationRequest(NamedTuple):
    """The model is shown a text's first tokens, and its greedy ones are compared with as many more."""

    text: str
    prefix: int


class EmbeddingRequest(NamedTuple):
    """A text to embed."""

    text: str


Request = SampleRequest | Question | PerplexityRequest | MemorizationRequest | EmbeddingRequest


class Answer(NamedTuple):
    loglikelihoods: list[float]  # one for each continuation, or one for a part of a document
    greedy: list[bool]  # whether the model would write each continuation itself
    tokens: int  # scored or written
    squares: float = 0.0  # the sum of the squared log-probabilities of a document's tokens
    text: str = ""
    truncated: bool = False
    dropped_shots: int = 0
    lost_bytes: int = 0  # the start of a passage that did not fit, or a first token that had no BOS before it
    total: float = 0.0  # the sum of the EL2N distances, or how many memorized tokens match
    vector: bytes = b""  # an embedding in float32
