"""The settings of the commands that score a model or its output."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    SkipValidation,
    model_validator,
)
from pydantic.dataclasses import dataclass

from ..grading import Limits
from ..options import MetricOptions, SandboxOptions
from .shared import CONFIG, CorpusSettings, Location, ModelSettings, Names, Pool, RunSettings, listed


def _stop_strings(value: Any) -> Any:
    """A shell passes `\\n` as two characters."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith('["') else [value.replace("\\n", "\n").replace("\\t", "\t")]


def _scorer(value: Any) -> Any:
    if callable(value):
        return value
    if isinstance(value, (str, Path)):
        return str(value)
    raise ValueError("give a scorer's name, FILE.py:FUNCTION or a function")


def _paths(value: Any) -> Any:
    if isinstance(value, (str, Path)):
        return [value] if Path(value).exists() else str(value).split(",")
    return value


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class MetricSettings:
    metrics: Names = Field(
        default=(),
        description="Similarity metrics: bleu, chrf, chrf++, meteor, meteor_nltk, rouge_l, ruby, codebleu.",
    )
    language: str | None = Field(
        default=None,
        description="For those: en, zh, python, java, csharp, javascript or cpp. By default, en or zh.",
    )

    @property
    def metric_options(self) -> MetricOptions:
        return MetricOptions(tuple(self.metrics), self.language)


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class GradingSettings(MetricSettings, RunSettings):
    benchmark: Location = Field(
        default="humaneval",
        description="humaneval, humaneval+, mbpp, mbpp-sanitized, mbpp+, or a file of problems.",
    )
    tasks: Annotated[Sequence[str | int], BeforeValidator(listed)] = Field(
        default=(), description="Use only these problems, such as 23,53."
    )
    k: Annotated[Sequence[PositiveInt], BeforeValidator(listed)] = Field(
        default=(), description="Report pass@k for these k. By default 1, 10 and 100, as far as n allows."
    )
    timeout: float = Field(
        default=Limits.cpu_seconds,
        ge=0.05,
        description="CPU seconds for a sample; more where the reference solution needs it.",
    )
    memory: int = Field(
        default=Limits.memory_mb, ge=256, le=1 << 24, description="MB of memory for a sample."
    )
    packages: Names = Field(
        default=(), description="Installed packages that samples may import, besides numpy."
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Samples tested at a time on a machine. By default, its CPUs.",
    )
    sandboxes: Pool | None = Field(
        default=None, description="Nodes that run tests: N, or MIN-MAX. By default from 1 to all."
    )

    @property
    def recorded(self) -> dict[str, Any]:
        """Those of these settings that a result lists."""
        return self.select("tasks", "limit", "timeout", "memory", "packages")

    @property
    def sandbox_options(self) -> SandboxOptions:
        limits = Limits(self.timeout, self.memory, tuple(sorted(self.packages)))
        return SandboxOptions(limits, self.workers, self.sandboxes)


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ChatSettings(ModelSettings):
    chat: bool | None = Field(
        default=None, description="Use the model's chat template. By default, if it is a chat model."
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class CodeSettings(GradingSettings, ChatSettings):
    n: int | None = Field(
        default=None,
        ge=1,
        le=1_000_000,
        description="Samples for each problem. By default 10, or 1 if greedy.",
    )
    temperature: float = Field(default=0.2, ge=0, description="0 is greedy.")
    top_p: float = Field(
        default=0.95, gt=0, le=1, description="Sample from the likeliest tokens with this mass."
    )
    max_new_tokens: PositiveInt = Field(default=512, description="Longest answer. Reasoning needs thousands.")
    shots: int = Field(default=0, ge=0, description="Solved examples to put before each problem.")
    shots_from: Location | None = Field(
        default=None, description="Problems to take the examples from. By default, the benchmark's others."
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ExecuteSettings(GradingSettings):
    samples: Location | None = Field(
        default=None, kw_only=False, description="A samples file of human-eval, evalplus or bigcode."
    )
    extract: bool = Field(default=False, description="The samples are chat replies: take the code from them.")
    check_references: bool = Field(default=False, description="Run the benchmark's own solutions instead.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.check_references == (self.samples is not None):
            raise ValueError("give either a samples file or --check-references")
        return self


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class PerplexitySettings(CorpusSettings, ModelSettings):
    window: PositiveInt | None = Field(
        default=None, description="Tokens that the model sees at once. By default its own limit, up to 8192."
    )
    stride: PositiveInt | None = Field(
        default=None, description="New tokens in each further window. By default, all."
    )
    bos: bool = Field(default=True, description="Start each document with the model's start token.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class QuestionSettings(ModelSettings):
    bos: bool | None = Field(
        default=None, description="Start plain prompts with a start token. By default, as the tokenizer does."
    )
    show_prompts: bool = Field(default=False, description="Print what the model would see, and stop.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ClozeSettings(QuestionSettings):
    file: Location = Field(
        kw_only=False, description="Texts whose last word or marked blank is to be filled."
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ScorerSettings(MetricSettings):
    scorer: Annotated[Any, AfterValidator(_scorer)] = Field(
        default="auto",
        title="NAME|FILE.py:FUNCTION",
        description="How replies are graded: choice, number, exact_match, rouge_l, or your own "
        "grade(item, reply). auto goes by each item's answer.",
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ScoreSettings(ScorerSettings, RunSettings):
    replies: Location | SkipValidation[Sequence[Mapping[str, Any]]] = Field(
        kw_only=False, description="Rows with a `reply`, and an `answer` or an `id` in the benchmark."
    )
    benchmark: Location | None = Field(
        default=None, description="The questions and answers that the replies are for: a file or a folder."
    )
    seed: int = Field(default=0, description="Seed for resampling.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class BenchSettings(ScorerSettings, QuestionSettings, ChatSettings):
    benchmark: Location = Field(kw_only=False, description="A file of questions and answers, or a folder.")
    method: Literal["auto", "letter", "text", "reply"] = Field(
        default="auto", description="How a choice is made: by the likeliest letter or text, or in a reply."
    )
    shots: int = Field(default=0, ge=0, description="Solved items to put before each question.")
    shots_from: Location | None = Field(
        default=None, description="A file or folder of them. By default a dev split, or else the file itself."
    )
    stop: Annotated[Sequence[Annotated[str, Field(min_length=1)]], BeforeValidator(_stop_strings)] = Field(
        default=(), description="Where a written answer ends: one text, or a JSON list."
    )
    max_new_tokens: PositiveInt | None = Field(
        default=None,
        description="Longest answer. By default 256, or 512 in a chat; reasoning needs thousands.",
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class SimilaritySettings(MetricSettings, RunSettings):
    pairs: Location | SkipValidation[Sequence[Mapping[str, Any]]] = Field(
        kw_only=False, description="Rows of `prediction` and `references`, or a text file of predictions."
    )
    references: Annotated[Sequence[Location], BeforeValidator(_paths)] = Field(
        default=(), description="Text files with a reference on each line."
    )
    tokenizer: Literal["auto", "13a", "zh", "unspaced", "code", "none"] = Field(
        default="auto", description="How text is split into words. none splits at white space."
    )
    codebleu_weights: Annotated[
        Sequence[NonNegativeFloat], BeforeValidator(listed), Field(min_length=4, max_length=4)
    ] = Field(default=(0.25,) * 4, description="Of n-grams, weighted n-grams, syntax and data flow.")
    by: str | None = Field(
        default=None, description="Also score each group of rows with the same value here."
    )
    against: str | Path | None = Field(
        default=None, description="A paired test against another system: its file, or one group of --by."
    )
    seed: int = Field(default=0, description="Seed for resampling.")
