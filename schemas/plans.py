"""The keys of a plan file, and the jobs that a plan expands to."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .settings import data, scoring

# Each command's settings class.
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
# The options that name input files.
INPUTS = ("corpus", "file", "benchmark", "shots_from", "held_out", "data", "runs", "predict", "curves")
MODEL_OPTIONS = ("engine", "dtype", "chat", "engine_args", "gpus_per_replica", "trust_remote_code")
SHARED_OPTIONS = (*MODEL_OPTIONS, "seed", "limit", "replicas", "sandboxes", "workers", "address", "out")
MODEL_KEYS = ("model", "name", "revisions", "adapters", *MODEL_OPTIONS)
CORPUS_KEYS = ("corpus", "held_out", "field", "split")
DATA_KEYS = (*CORPUS_KEYS, "quantity", "redundancy", "overlap")
STAGE_KEYS = ("models", "evaluations", "chosen", "select")
PLAN_KEYS = ("models", "evaluations", "stages", *SHARED_OPTIONS)
# Only the sweep as a whole sets these, and they change no score.
SWEEP_OPTIONS = ("items", "plot", "show_prompts", "quiet", "out", "address", "replicas", "sandboxes")


def options_of(settings_class: Any) -> list[str]:
    """Return the options that a plan may give one job."""
    return [name for name in settings_class.__pydantic_fields__ if name not in SWEEP_OPTIONS]


class Model(NamedTuple):
    name: str
    location: str
    base: str | None  # of an adapter, if the plan names it
    stage: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Job:
    command: str
    evaluation: str  # its name, with its values in the grid
    settings: Any
    model: Model | None = None  # a study has none

    @property
    def name(self) -> str:
        return f"{self.model.name}: {self.evaluation}" if self.model else self.evaluation


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    shared: dict[str, Any]  # the options of every job
    chosen: dict[str, str]  # by stage, the model that the plan says stands for it
    relative_paths: set[str]  # the inputs and models that were written relative to the plan
