"""Prompts, samples and the protocol of an engine."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from .workers import Worker

NOT_FINITE = "the model's scores are not finite; its weights are broken, or try --dtype float32"


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a hub name, the absolute path of a folder, or a URI
    identity: str  # the hub's commit, or a hash of the folder's files
    local: bool
    base: Checkpoint | None = None  # if this is a LoRA adapter
    rank: int = 0
    targets: frozenset[str] = frozenset()  # the last parts of its modules' names, if its config lists them
    trust_remote_code: bool = False  # it comes with code, and the user lets that run


@dataclass(frozen=True)
class Setup:
    """How a model runs. The first replica replaces each `auto` and `None`."""

    engine: str = "auto"
    dtype: str = "auto"
    chat: bool | None = None
    engine_args: dict[str, Any] = field(default_factory=dict)
    window: int = 0  # the most tokens that the model can see


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float
    max_new_tokens: int


@dataclass(frozen=True)
class Prompt:
    """Plain text or chat turns, and where the answer ends."""

    name: str
    text: str = ""
    turns: tuple[str, ...] = ()  # user and assistant in alternation; the first and last are the user's
    stop: tuple[str, ...] = ()
    stop_at_dedent: bool = False  # the text ends inside a Python function, and the answer ends with it
    is_question: bool = False  # the answer starts after any reasoning and white space
    system: str = ""
    bos: bool | None = None  # for plain text; None leaves it to the tokenizer


class SampleRequest(NamedTuple):
    """One sample to make."""

    prompt: Prompt
    sampling: Sampling
    seed: int


class Sample(NamedTuple):
    text: str
    tokens: int
    truncated: bool  # it ran into the token limit


class TokenRequest(NamedTuple):
    """A draw as an engine sees it."""

    prompt: tuple[int, ...]
    seed: int
    sampling: Sampling
    end_tokens: frozenset[int]
    # An engine may stop once the new tokens hold a whole answer; the final cut is made above it.
    has_ended: Callable[[list[int]], bool]
    stop_hints: tuple[str, ...]  # for an engine that cannot ask after every token: where to ask
    adapter: str = ""  # its folder


class Span(NamedTuple):
    """Tokens to score from `start` on, which is at least 1. The last token is never run."""

    tokens: tuple[int, ...]
    start: int
    el2n: bool = False
    adapter: str = ""


class Likelihood(NamedTuple):
    logprobs: list[float]  # of each scored token
    greedy: bool  # each was the likeliest
    el2n: float = 0.0  # if asked, the sum of the L2 distances of the predictions from the true tokens


@dataclass(frozen=True)
class Placement:
    """What an engine is given to run on."""

    gpus: float  # below 1, it shares one
    threads: int
    allows_gpu: bool = True  # false if the user asked for the CPU


@dataclass(frozen=True)
class Needs:
    """What an engine must be ready for."""

    longest: int  # tokens in a sequence
    rank: int = 0  # of any LoRA adapter
    targets: frozenset[str] = frozenset()
    embeds: bool = False
    sole_adapter: Checkpoint | None = None  # one that cannot be switched off, so the engine serves no other

    def covering(self, other: Checkpoint | Needs) -> Needs:
        """Be ready for these adapters too."""
        return replace(self, rank=max(self.rank, other.rank), targets=self.targets | other.targets)


class Engine(Worker[TokenRequest, list[int]], Protocol):
    """Answers a request with the new tokens, the end token among them if one came."""

    def score(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        """Spans that come together have one adapter, and may share work."""
