"""Prompts, samples and the protocol of an engine."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from .workers import Worker

NOT_FINITE = "the model's scores are not finite; its weights are broken, or try --dtype float32"


@dataclass(frozen=True)
class Checkpoint:
    """A model or a LoRA adapter, and where its files are."""

    source: str  # a hub name, the absolute path of a folder, or a URI
    identity: str  # the hub's commit, or a hash of the folder's files
    local: bool
    base: Checkpoint | None = None  # if this is a LoRA adapter
    rank: int = 0  # an adapter's LoRA rank
    targets: frozenset[str] = frozenset()  # the modules that an adapter's config lists, such as "q_proj"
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
    """A `SampleRequest` as an engine sees it, in token ids."""

    prompt: tuple[int, ...]
    seed: int
    sampling: Sampling
    end_tokens: frozenset[int]
    # Whether the new tokens hold a whole answer, so that the engine may stop. The tokenizer cuts the text.
    has_ended: Callable[[list[int]], bool]
    stop_hints: tuple[str, ...]  # where to call `has_ended`, if an engine cannot after every token
    adapter: str = ""  # the folder of a LoRA adapter


class Span(NamedTuple):
    """Asks for the log-probabilities of `tokens[start:]`. The model runs all tokens but the last."""

    tokens: tuple[int, ...]
    start: int  # at least 1, since nothing predicts the first token
    el2n: bool = False  # also compute `Likelihood.el2n`
    adapter: str = ""


class Likelihood(NamedTuple):
    logprobs: list[float]  # one per token from the span's start
    greedy: bool  # whether all of them were the likeliest token
    el2n: float = 0.0  # if asked, the sum of the L2 distances of the predictions from the true tokens


@dataclass(frozen=True)
class Placement:
    """The GPUs and CPU threads of one replica or trial."""

    gpus: float  # below 1, it shares one
    threads: int
    allows_gpu: bool = True  # false if the user asked for the CPU


@dataclass(frozen=True)
class EngineRequirements:
    """What an engine must be started with, to serve the requests that will come."""

    longest: int  # the most tokens in one sequence
    rank: int = 0  # the highest of any LoRA adapter
    targets: frozenset[str] = frozenset()  # the modules that any adapter changes
    embeds: bool = False  # it computes embeddings instead of tokens
    sole_adapter: Checkpoint | None = None  # one that cannot be switched off, so the engine serves no other

    def covering(self, other: Checkpoint | EngineRequirements) -> EngineRequirements:
        """Return these needs, widened to serve the other's adapters too."""
        return replace(self, rank=max(self.rank, other.rank), targets=self.targets | other.targets)


class Engine(Worker[TokenRequest, list[int]], Protocol):
    """`submit` gives a request's new tokens, including the end token if the model wrote one."""

    def loglikelihood(self, spans: Sequence[Span]) -> list[Future[Likelihood]]:
        """All spans of one call have the same adapter. The engine may share work among them."""
