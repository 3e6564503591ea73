"""The settings of the commands that run plans and read run folders."""

from typing import Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from .shared import CONFIG, Encoding, Location, Pool


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class SweepSettings:
    plan: Location = Field(kw_only=False, description="A YAML file of models or stages, and evaluations.")
    out: Location | None = Field(default=None, description="Run folder. By default, the plan's.")
    address: str | None = Field(
        default=None, description="Ray cluster: HOST:PORT or auto; with --detach, its dashboard's URL."
    )
    replicas: Pool | None = Field(default=None, description="Replicas of all models together: N, or MIN-MAX.")
    dry_run: bool = Field(default=False, description="Show the jobs, what is done and the tokens to come.")
    detach: bool = Field(default=False, description="Submit the sweep through Ray Jobs, and return.")
    encoding: Encoding = Field(
        default="utf-8",
        description="Text encoding of the plan and the input files, or FILE=ENCODING for one.",
    )
    quiet: bool = Field(default=False, description="Show no progress.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class StatusSettings:
    run: Location = Field(kw_only=False, description="A run folder.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class InitSettings:
    plan: Location = Field(default="plan.yaml", kw_only=False, description="The file to write.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class VerdictSettings:
    lang: Literal["en", "zh"] = Field(default="en", description="English or Chinese.")
    fail_on_regression: bool = Field(default=False, description="Exit with status 3 if any score regressed.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class CompareSettings(VerdictSettings):
    a: Location = Field(
        kw_only=False, description="The earlier run: a folder, FOLDER#MODEL, or a result's file."
    )
    b: Location = Field(kw_only=False, description="The later run.")
    items: Location | None = Field(default=None, description="Write each item that flipped to this file.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class ReportSettings(VerdictSettings, StatusSettings):
    out: Location | None = Field(
        default=None, description="The file. By default report.html in the run folder."
    )
    format: Literal["html", "md", "csv", "json"] | None = Field(
        default=None, description="html, md, csv or json. By default, the ending of --out."
    )
