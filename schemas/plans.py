"""A plan's vocabulary, and the jobs that it comes to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .settings import data, scoring

EVALUATIONS: dict[str, Any] = {
    "code": scoring.CodeSettings,
    "perplexity": scoring.PerplexitySettings,
    "cloze": scoring.ClozeSettings,
    "bench": scoring.BenchSettings,
}
STUDIES: dict[str, Any] = {
    "scaling": data.ScalingSettings,
    "scaling_study": data.ScalingStudySettings,
    "prune_study": data.PruneStudySettings,
    "overlap": data.OverlapSettings,
    "select": data.SelectSettings,
}
# What `- perplexity: FILE` sets.
MAIN_INPUT = {"code": "benchmark", "perplexity": "corpus", "cloze": "file", "bench": "benchmark"}
INPUTS = ("corpus", "file", "benchmark", "shots_from", "held_out", "data", "runs", "predict", "curves")
MODEL_OPTIONS = ("engine", "dtype", "chat", "engine_args", "gpus_per_replica", "trust_remote_code")
SHARED_OPTIONS = (*MODEL_OPTIONS, "seed", "limit", "replicas", "sandboxes", "workers", "address", "out")
MODEL_KEYS = ("model", "name", "revisions", "adapters", *MODEL_OPTIONS)
DATA_KEYS = ("corpus", "held_out", "field", "split", "quantity", "redundancy", "overlap")
STAGE_KEYS = ("models", "evaluations", "chosen", "select")
PLAN_KEYS = ("models", "evaluations", "stages", *SHARED_OPTIONS)
# A job has no say in these, and they change no score.
SWEEPS_OWN = ("items", "plot", "show_prompts", "quiet", "out", "address", "replicas", "sandboxes")


def options_of(kind: Any) -> list[str]:
    return [name for name in kind.__pydantic_fields__ if name not in SWEEPS_OWN]


class Model(NamedTuple):
    name: str
    location: str
    base: str | None  # of an adapter, if the plan names it
    stage: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Job:
    command: str
    evaluation: str  # its name, with the values of its grid
    settings: Any
    model: Model | None = None  # a study has none

    @property
    def name(self) -> str:
        return f"{self.model.name}: {self.evaluation}" if self.model else self.evaluation


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    shared: dict[str, Any]
    chosen: dict[str, str]  # by stage, the model that the plan says stands for it
    relative_paths: set[str]  # the inputs and models that were written relative to the plan
