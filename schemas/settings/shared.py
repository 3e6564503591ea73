"""The kinds of value, and the settings, that several commands share."""

import json
import re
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

from .. import encodings
from ..numbers import quantity
from ..options import ModelOptions, RunOptions

CONFIG = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def listed(value: Any) -> Any:
    """Take `1,10` and a single value for a list."""
    if isinstance(value, str):
        return value.replace(",", " ").replace("，", " ").split()
    return [value] if isinstance(value, int) else value


def from_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _without_password(location: str | Path) -> str:
    if re.match(
        r"\w+://[^/@]*:[^@]*@|\w+://.*[?&][\w-]*(secret|token|key|signature)[\w-]*=", str(location), re.I
    ):
        raise ValueError(SECRET)
    return str(location)


def _without_secrets(arguments: dict[str, Any]) -> dict[str, Any]:
    if re.search(
        r'(?i)(secret\w*|password|hf_token|api_key|access_key\w*)": "', json.dumps(arguments, default=str)
    ):
        raise ValueError(SECRET)
    return arguments


def _whole_or_part(gpus: float) -> float:
    if gpus > 1 and gpus % 1:
        raise ValueError("above 1, it must be a whole number")
    return gpus


def _pool(value: Any) -> tuple[int, int | None]:
    if isinstance(value, dict) and value.keys() <= {"min", "max"}:
        value = value.get("min", 1), value.get("max")
    text = "{}-{}".format(*value).replace("None", "") if isinstance(value, tuple) else str(value)
    if parts := re.fullmatch(r"(\d+)(?:-(\d*))?", text):
        least, most = int(parts[1]), None if parts[2] == "" else int(parts[2] or parts[1])
        if most is None or max(1, least) <= most:
            return least, most
    raise ValueError("give a number above 0, or MIN-MAX in that order")


SECRET = (
    "it holds a credential, which would reach logs and the run folder. Set that in each node's environment"
)
Location = Annotated[str | Path, AfterValidator(_without_password)]
Pool = Annotated[Any, AfterValidator(_pool)]  # given as N, "MIN-MAX" or {"min": ..., "max": ...}
Encoding = Annotated[str, BeforeValidator(encodings.normalized)]
Names = Annotated[Sequence[str], BeforeValidator(listed)]
Quantity = Annotated[PositiveFloat, BeforeValidator(quantity)]


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class FileSettings:
    out: Location | None = Field(
        default=None, description="Run folder. By default, one under ./stagewise-runs named after the input."
    )
    limit: PositiveInt | None = Field(default=None, description="Use only the first N items.")
    items: Location | None = Field(default=None, description="Write one JSON line per item to this file.")
    encoding: Encoding = Field(
        default="utf-8", description="Text encoding of the input files, or FILE=ENCODING for one of them."
    )
    quiet: bool = Field(default=False, description="Show no progress.")

    def select(self, *names: str) -> dict[str, Any]:
        """Return these settings by name, for a result's record."""
        return {name: getattr(self, name) for name in names}


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class RunSettings(FileSettings):
    address: str | None = Field(default=None, description="Ray cluster to run on: HOST:PORT, or auto.")

    @property
    def run_options(self) -> RunOptions:
        return RunOptions(self.out, self.items, self.address, self.quiet)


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
class CheckpointSettings(RunSettings):
    trust_remote_code: bool = Field(
        default=False, description="Run the Python code that comes with a checkpoint, outside any sandbox."
    )


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ModelSettings(CheckpointSettings):
    model: Location = Field(
        kw_only=False, description="A hub name, NAME@REVISION, a folder or a URI; or an adapter."
    )
    engine: Literal["auto", "vllm", "transformers"] = Field(
        default="auto", description="auto is vllm where it is installed and sees a GPU, else transformers."
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto", description="auto is the checkpoint's where the device runs it well, else float32."
    )
    seed: int = Field(default=0, description="Seed for sampling and resampling.")
    replicas: Pool | None = Field(
        default=None, description="Copies of the model: N, or MIN-MAX. By default from 1 to all that fit."
    )
    gpus_per_replica: Annotated[float, AfterValidator(_whole_or_part)] | None = Field(
        default=None, ge=0, description="By default as many as the model needs. 0.5 shares one."
    )
    engine_args: Annotated[dict[str, Any], BeforeValidator(from_json), AfterValidator(_without_secrets)] = (
        Field(default_factory=dict, description="Further arguments for vLLM's engine, as a JSON object.")
    )

    def model_options(self, chat: bool | None, window: int | None = None) -> ModelOptions:
        from ..generation import Setup  # only now, so that commands with no model start sooner

        setup = Setup(self.engine, self.dtype, chat, self.engine_args)
        return ModelOptions(
            str(self.model), setup, self.replicas, self.gpus_per_replica, self.trust_remote_code, window
        )
