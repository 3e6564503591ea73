"""The settings of the commands that judge training data and base models."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SkipValidation,
    model_validator,
)
from pydantic.dataclasses import dataclass

from .shared import (
    CONFIG,
    CheckpointSettings,
    CorpusSettings,
    FileSettings,
    Location,
    ModelSettings,
    Quantity,
    RunSettings,
    listed,
)


def _parse_assignments(value: Any) -> Any:
    """Read `E=1.7,alpha=0.34` as a mapping."""
    if not isinstance(value, str):
        return value
    pairs = [part.split("=") for part in listed(value)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("write NAME=VALUE,NAME=VALUE")
    return dict(pairs)


def _parse_share(value: Any) -> Any:
    """Read `70%` and `1/64` as numbers."""
    if isinstance(value, str) and (match := re.fullmatch(r"([\d.]+) ?(?:%|/([1-9]\d*))", value)):
        numerator, denominator = match.groups()
        return float(numerator) / int(denominator or 100)
    return value


def _split_on_commas(value: Any) -> Any:
    """Unlike `listed`, this keeps the spaces within a name."""
    if isinstance(value, Path):
        return [value]
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value


Share = Annotated[float, BeforeValidator(_parse_share), Field(gt=0, le=1)]
Columns = Annotated[Sequence[str], BeforeValidator(_split_on_commas)]
Table = Location | SkipValidation[Sequence[Mapping[str, Any]]]
Step = Literal["perplexity", "el2n", "memorization", "random", "duplicates", "semdedup", "d4"]
Steps = Annotated[Sequence[Step], BeforeValidator(listed), Field(min_length=1)]
_STEPS_HELP = "perplexity, el2n, memorization, random, duplicates, semdedup or d4; or several in turn."


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class FitSettings:
    law: Literal["auto", "power", "rectified", "kaplan", "chinchilla", "multiplicative", "muennighoff"] = (
        Field(default="auto", description="auto is the law that the runs can support.")
    )
    target: Quantity | None = Field(default=None, description="Say how much data this loss needs.")
    min_gain: Share = Field(default=0.01, description="The least fall in loss that is worth twice the data.")
    fix: Annotated[dict[str, NonNegativeFloat], BeforeValidator(_parse_assignments)] = Field(
        default_factory=dict, description="Coefficients to hold fixed, such as E=1.7,alpha=0.34."
    )
    huber: PositiveFloat = Field(
        default=1e-3, description="Errors in log loss above this count linearly. 1 gives least squares."
    )
    resamples: int = Field(default=500, ge=50, le=100_000, description="Bootstrap resamples.")
    plot: Location | None = Field(default=None, description="Draw the curve in this .png, .svg or .pdf file.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ScalingSettings(FitSettings, FileSettings):
    runs: Table = Field(kw_only=False, description="A table of `params`, `tokens` or `examples`, and `loss`.")
    predict: Table | None = Field(default=None, description="A table of runs to predict, for --items.")
    by: Columns = Field(default=(), description="Fit each group of rows with the same values here.")
    budget: Quantity | None = Field(default=None, description="Find the best model and data for these FLOPs.")
    seed: int = Field(default=0, ge=0, description="Seed for resampling.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class RankingSettings:
    part: Literal["bottom", "middle", "top"] = Field(
        default="middle", description="Which scores to keep, for perplexity, el2n and memorization."
    )
    threshold: Share | None = Field(
        default=None,
        description="Similarity of a copy. By default 0.8 for duplicates, and 0.95 for semdedup.",
    )
    prefix: PositiveInt = Field(
        default=32, description="For memorization: tokens shown, and tokens compared."
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class PruneSettings(RankingSettings, CorpusSettings, ModelSettings):
    model: Location = Field(
        default="", kw_only=False, description="Scores or embeds the text. Not for duplicates or random."
    )
    corpus: Location = Field(default="", kw_only=False, description="A file, folder, pattern or URI.")
    by: Steps = Field(default=("perplexity",), description=_STEPS_HELP)
    keep: Share | None = Field(
        default=None, description="Share of the documents to keep. By default 0.5, or all but the copies."
    )
    kept: Location | None = Field(
        default=None, description="Write the kept documents to this file or folder."
    )

    @model_validator(mode="after")
    def _allow_corpus_without_model(self) -> Self:
        """A single positional argument lands in `model`, but it is the corpus."""
        if not self.corpus:
            vars(self).update(corpus=self.model, model="")
        if not self.corpus or not (self.model or set(self.by) <= {"duplicates", "random"}):
            raise ValueError("give a MODEL and a CORPUS; only --by duplicates and --by random need no model")
        return self


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class OverlapSettings(CorpusSettings, RunSettings):
    benchmark: Location = Field(kw_only=False, description="Questions, code problems or texts, or a name.")
    threshold: Share = Field(default=0.8, description="Share of an item's text that a document must hold.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class TrainingSettings(CheckpointSettings):
    held_out: Location | None = Field(
        default=None, description="Text to measure loss on. By default, a tenth of the corpus, up to 1 MB."
    )
    lora: PositiveInt | None = Field(default=None, description="Train LoRA adapters of this rank.")
    epochs: PositiveFloat = Field(default=1, description="Passes over the training data.")
    learning_rate: PositiveFloat | None = Field(
        default=None, description="The peak rate. By default it suits the model's width and the method."
    )
    length: int | None = Field(
        default=None, ge=8, description="Tokens in a row. By default the model's window, up to 512."
    )
    batch_size: PositiveInt = Field(default=8, description="Rows in a step.")
    workers: PositiveInt | None = Field(
        default=None, description="Trials at a time. By default one per GPU, or one per CPU as memory allows."
    )
    seed: int = Field(default=0, ge=0, description="Seed for subsets, weights and the order of the data.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ProxySettings(TrainingSettings):
    model: Location = Field(
        kw_only=False, description="A checkpoint to continue, a config.json to start from, or `tiny`."
    )
    from_scratch: bool = Field(default=False, description="Take only the checkpoint's config and tokenizer.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ScalingStudySettings(FitSettings, CorpusSettings, ProxySettings):
    subsets: int = Field(default=6, ge=4, le=24, description="Nested subsets, each half of the next.")
    seeds: PositiveInt = Field(default=2, description="Trials for each subset.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class PruneStudySettings(RankingSettings, CorpusSettings, ProxySettings):
    by: Steps = Field(default=("duplicates", "perplexity"), description=_STEPS_HELP)
    shares: Annotated[
        Sequence[Annotated[Share, Field(lt=1)]], BeforeValidator(listed), Field(min_length=1)
    ] = Field(default=(0.2, 0.4, 0.6), description="Shares of the documents to drop. By default 0.2,0.4,0.6.")
    scorer: Location | None = Field(default=None, description="The model that ranks. By default, MODEL.")
    plot: Location | None = Field(
        default=None, description="Draw the curves in this .png, .svg or .pdf file."
    )
    margin: Share = Field(default=0.01, description="The rise in held-out loss that counts as no loss.")
    epochs: PositiveFloat = Field(default=4, description="Every trial's tokens, in passes over the full set.")
    seeds: int = Field(default=3, ge=2, description="Trials for each set.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class SelectSettings(TrainingSettings):
    candidates: Annotated[Sequence[Location], BeforeValidator(_split_on_commas)] = Field(
        default=(), kw_only=False, description="Base models, or else one table as for --curves."
    )
    data: Location | None = Field(
        default=None, description="The task's training data: text or conversations."
    )
    field: str | None = Field(default=None, description="The field with the text, if it is plain text.")
    split: Literal["files", "paragraphs", "lines"] = Field(
        default="files", description="What a document is in plain text."
    )
    curves: Table | None = Field(
        default=None,
        description="Fine-tunes measured elsewhere: `model`, `examples` or `tokens`, and `loss`.",
    )
    by: Columns = Field(default=(), description="Choose for each group of curves with the same values here.")
    size: Quantity | None = Field(default=None, description="The full data size. By default, that of --data.")
    share: Share = Field(default=0.125, description="Share of --data in the longest fine-tune.")
    benchmark: Location | None = Field(default=None, description="Questions to score each candidate on.")
    shots: int = Field(default=0, ge=0, description="Solved items to put before each question.")
    gpus: PositiveInt = Field(default=1, description="GPUs for the full fine-tune.")
    gpu_memory: PositiveFloat | None = Field(default=None, description="GB in each. A model must fit.")
    hours: PositiveFloat | None = Field(default=None, description="Time for it. A model must fit.")
    tflops: PositiveFloat = Field(default=125, description="What one of those GPUs sustains in training.")
