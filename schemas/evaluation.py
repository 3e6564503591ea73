"""The parts that the runner joins: a task, its scorer, and the records that pass between them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, runtime_checkable

from .generation import Prompt, Sampling
from .grading import Form
from .requests import Question
from .results import Result
from .workers import Worker


class Output(NamedTuple):
    """What a model gave for an item: a text, or a log-likelihood for each continuation."""

    item: int  # the item's index in its task
    position: int  # the output's place in the table of scores
    text: str
    form: Form = "reply"
    fields: dict[str, Any] | None = None  # its row, if it came from a file
    sample: int = 0  # its number among the outputs for this item
    tokens: int = 0
    truncated: bool = False
    loglikelihoods: Sequence[float] = ()
    greedy: Sequence[bool] = ()  # whether the model would write each continuation itself
    dropped_shots: int = 0  # to fit the model's window
    lost_bytes: int = 0


class Score(NamedTuple):
    """A scorer's grade for one output. A higher value is better."""

    value: float
    metric: str = "accuracy"  # what the mean of the values is called
    correct: bool | None = None  # None if the scorer does not say right or wrong
    prediction: str | None = None  # the answer that the scorer read in the output
    reason: str = ""
    values: Mapping[str, float] = MappingProxyType({})  # further metrics, by name


class ScoreRow(NamedTuple):
    """One row of the table of scores, with the matching line of the `--items` file."""

    item: str  # the same for all outputs of one item
    item_key: str  # by which two runs' items are paired
    sample: int
    prompt: str
    completion: str | None
    category: str | None
    scorer: str
    score: Score
    fields: dict[str, Any]
    extra_columns: tuple[Any, ...]
    line: dict[str, Any]


class Summary(NamedTuple):
    """What a task makes of all its scores."""

    result: Result
    rows: Iterable[ScoreRow]
    extra_columns: Any  # the Arrow schema of each row's `extra_columns`


class WorkDone(NamedTuple):
    """What this call did. The rest came from the run folder."""

    generated: int
    scored: int
    model: str  # how the model ran, in words; empty for a file


class Repeats(NamedTuple):
    """How many samples each item gets, and how they are drawn."""

    n: int
    sampling: Sampling
    seed: int


@runtime_checkable
class WorkerScorer[Item, Grade](Protocol):
    """A scorer that takes time. It runs on a worker while the model goes on, and its grades are saved."""

    journal: str | None  # the part of the run folder that keeps the grades, or None to keep none
    progress_label: str

    def key(self, item: Item, output: Output) -> str:
        """Return a key for all that the grade depends on."""

    def request(self, item: Item, output: Output) -> object:
        """Return what the worker is sent. It answers with a tuple of plain values."""

    def start(self) -> Worker[Any, Any]:
        """Start the worker, without waiting for it."""

    def wait_until_ready(self) -> None: ...

    def decode(self, answer: tuple[Any, ...]) -> Grade: ...

    def describe(self) -> dict[str, Any]:
        """Return facts about where it ran, for the result's settings."""


class Task[Item, Grade](Protocol):
    """Items, their prompts, their scorer, and how their grades reduce to metrics."""

    @property
    def items(self) -> Sequence[Item]: ...

    @property
    def repeats(self) -> Repeats | None:
        """None if each item is asked once, as a `Question`."""

    @property
    def scorer(self) -> Callable[[Item, Output], Grade] | WorkerScorer[Item, Grade]:
        """A plain function is quick, so its grades are worked out afresh on each run."""

    def prompts(self) -> Mapping[int, Prompt | Question]:
        """Return what the model is asked, by the index of the item."""

    def item_name(self, index: int) -> str: ...

    def content(self) -> object:
        """Return what the scores depend on beside the prompts, such as answers. It names the result."""

    def check_counts(self, outputs_by_item: Counter[int]) -> None:
        """Refuse, before any scoring, a file of outputs that cannot give the metrics."""

    def summarize(self, graded: Callable[[], Iterable[tuple[Output, Grade]]], work: WorkDone) -> Summary:
        """Each call of `graded` goes through all outputs in order. They need not fit in memory."""
