"""The kinds of value, and the settings, that several commands share."""

import codecs
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
)
from pydantic.dataclasses import dataclass

from ..numbers import quantity

CONFIG = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def listed(value: Any) -> Any:
    """Take `1,10` and a single value for a list."""
    if isinstance(value, str):
        return value.replace(",", " ").replace("，", " ").split()
    return [value] if isinstance(value, int) else value


def from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("no such encoding; try gbk, utf-16 or cp1252") from None


Location = Annotated[str | Path, AfterValidator(str)]
Names = Annotated[Sequence[str], BeforeValidator(listed)]
Quantity = Annotated[PositiveFloat, BeforeValidator(quantity)]


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class FileSettings:
    out: Location | None = Field(
        default=None, description="Run folder. By default, one under ./stagewise-runs named after the input."
    )
    limit: PositiveInt | None = Field(default=None, description="Use only the first N items.")
    items: Location | None = Field(default=None, description="Write one JSON line per item to this file.")
    encoding: Annotated[str, AfterValidator(_known_encoding)] = Field(
        default="utf-8", description="Text encoding of the input files."
    )
    quiet: bool = Field(default=False, description="Show no progress.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class RunSettings(FileSettings):
    address: str | None = Field(default=None, description="Ray cluster to run on: HOST:PORT, or auto.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class CorpusSettings:
    corpus: Location = Field(kw_only=False, description="A file, folder, pattern or URI of text or records.")
    field: str | None = Field(
        default=None, description="The field with the text. By default text or content."
    )
    split: Literal["files", "paragraphs", "lines"] = Field(
        default="files", description="What a document is in plain text."
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ModelSettings(RunSettings):
    model: Location = Field(kw_only=False, description="A hub name or a local folder.")
    engine: Literal["auto", "vllm", "transformers"] = Field(
        default="auto", description="auto is vllm where it is installed and sees a GPU, else transformers."
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto", description="auto is the checkpoint's where the device runs it well, else float32."
    )
    seed: int = Field(default=0, description="Seed for sampling and resampling.")
    replicas: PositiveInt | None = Field(
        default=None, description="Copies of the model. By default one per free GPU, or one per CPU node."
    )
    gpus_per_replica: int | None = Field(
        default=None, ge=0, description="By default 1 if the cluster has GPUs. More than 1 needs vllm."
    )
    engine_args: Annotated[dict[str, Any], BeforeValidator(from_json)] = Field(
        default_factory=dict, description="Further arguments for vLLM's engine, as a JSON object."
    )
