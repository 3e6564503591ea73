"""The settings of the commands that run plans and read run folders."""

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
    encoding: Encoding = Field(default="utf-8", description="Text encoding of the plan and the input files.")
    quiet: bool = Field(default=False, description="Show no progress.")


@dataclass(config=CONFIG, frozen=True, kw_only=True)
class StatusSettings:
    run: Location = Field(kw_only=False, description="A run folder.")
