"""Expands a plan file into its jobs."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from ...schemas import plans
from ...schemas.errors import InputError
from ...schemas.plans import Job, Model, Plan
from ...schemas.settings.sweeps import SweepSettings
from ...storage.layout import folder_name
from ...storage.yaml_file import Entry, read_yaml
from .reading import MAX_JOBS, Evaluation, PlanReader, build_settings, check_model_options

_MODEL_STAGES = ("base", "pretrained", "finetuned")
_STANDARD_STAGES = ("data", *_MODEL_STAGES)
_TYPO_SIMILARITY = 0.75  # a name this close to a standard stage's is taken for a misspelling
# By command, the options that a stage's evaluations have unless the plan says otherwise.
_PRETRAINING_DEFAULTS = {"bench": {"shots": 5}}
_FINE_TUNING_DEFAULTS: dict[str, dict[str, Any]] = {"bench": {"shots": 1, "metrics": ("chrf",)}}


class _Stage(NamedTuple):
    name: str  # "" for the models and evaluations outside any stage
    models: list[Model]
    evaluations: list[Evaluation]
    select: Entry | None = None
    chosen: str | None = None  # the model that stands for the stage, if the plan names one


def read_plan(settings: SweepSettings) -> Plan:
    path = str(settings.plan)
    root = read_yaml(path, settings.encoding)
    reader = PlanReader(path)
    sections = root.fields(plans.PLAN_KEYS)
    shared = _shared_options(settings, root, sections, reader)

    stage_entries = _stage_entries(sections.get("stages"))
    data_entry = stage_entries.pop("data", None)
    unstaged_models = list(reader.models(sections.get("models"), ""))
    stages = [_Stage("", unstaged_models, list(reader.evaluations(sections.get("evaluations"), {})))]
    stages += [_read_stage(name, entry, reader) for name, entry in stage_entries.items()]
    evaluations = [evaluation for stage in stages for evaluation in stage.evaluations]
    models = [model for stage in stages for model in stage.models]
    _check_unique([evaluation.name for evaluation in evaluations], "evaluation", path)
    _check_unique([model.name for model in models], "model", path)
    if len(evaluations) * len(models) > MAX_JOBS:
        raise root.error(f"the plan has more than the limit of {MAX_JOBS:,} jobs")

    jobs = list(_data_jobs(data_entry, evaluations, shared, reader)) if data_entry else []
    jobs += [_select_job(stage, stage.select, shared, reader) for stage in stages if stage.select]
    jobs += [_evaluation_job(model, evaluation, shared) for model, evaluation in _pairs(stages)]
    if not jobs:
        raise root.error("the plan needs `models` and `evaluations`, or `stages` with those")

    chosen = {stage.name: stage.chosen for stage in stages if stage.chosen}
    relative_paths = reader.relative_paths
    if "out" in sections:
        relative_paths = relative_paths - {reader.value("out", sections["out"])}
    return Plan(jobs, shared, chosen, relative_paths)


def _shared_options(
    settings: SweepSettings, root: Entry, sections: dict[str, Entry], reader: PlanReader
) -> dict[str, Any]:
    """Return the options of every job. The command line overrides the plan."""
    entries = {name: sections[name] for name in plans.SHARED_OPTIONS if name in sections}
    options = {"out": folder_name(str(settings.plan))} | reader.values(entries)
    for name in ("out", "address", "replicas"):
        if value := getattr(settings, name):
            options[name] = value
    options |= {"encoding": settings.encoding, "quiet": settings.quiet}
    options["replicas"] = check_model_options(options, root, entries).replicas
    return options


def _stage_entries(section: Entry | None) -> dict[str, Entry]:
    """Return the stages in the order written. One with a name of its own is a further fine-tuning."""
    if section is None:
        return {}
    entries = {}
    for name, entry in section.fields(None).items():
        joined = name.replace("_", "")  # as in `fine-tuned`
        entries[joined if joined in _STANDARD_STAGES else name] = entry
    unused = set(_STANDARD_STAGES) - entries.keys()
    for name, entry in entries.items():
        if name in _STANDARD_STAGES:
            continue
        if similar := get_close_matches(name, unused, n=1, cutoff=_TYPO_SIMILARITY):
            raise entry.error(f"there is no stage `{name}`. Did you mean `{similar[0]}`?")
    order = [name for name in entries if name in _MODEL_STAGES]
    if order != sorted(order, key=_MODEL_STAGES.index):
        raise section.error("write the stages in the order base, pretrained, finetuned")
    return entries


def _read_stage(name: str, entry: Entry, reader: PlanReader) -> _Stage:
    fields = entry.fields(plans.STAGE_KEYS)
    models = list(reader.models(fields.get("models"), name))
    if not models:
        raise entry.error(f"the stage `{name}` has no `models`")
    defaults = _PRETRAINING_DEFAULTS if name in ("base", "pretrained") else _FINE_TUNING_DEFAULTS
    evaluations = list(reader.evaluations(fields.get("evaluations"), defaults))
    chosen = _chosen_name(fields["chosen"], models) if "chosen" in fields else None
    return _Stage(name, models, evaluations, fields.get("select"), chosen)


def _chosen_name(entry: Entry, models: list[Model]) -> str:
    names = [model.name for model in models]
    name = entry.text().removeprefix("./")
    if name not in names:
        [closest] = get_close_matches(name, names, n=1, cutoff=0)
        raise entry.error(f"`{name}` is not a model of this stage. Did you mean `{closest}`?")
    return name


def _check_unique(names: Sequence[str], kind: str, plan_path: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"{plan_path} has two {kind}s called {name!r}. Give one a `name`.")
        seen.add(name)


def _pairs(stages: list[_Stage]) -> Iterator[tuple[Model, Evaluation]]:
    """A model gets the evaluations of its stage and all earlier ones. A baseline gets the next's too."""
    for position, stage in enumerate(stages):
        for model in stage.models:
            last = position + 1 if _may_be_baseline(model, stage) else position
            for source in stages[: last + 1]:
                for evaluation in source.evaluations:
                    yield model, evaluation


def _may_be_baseline(model: Model, stage: _Stage) -> bool:
    """Return whether the next stage may be compared with this model."""
    if not stage.name:
        return False
    if stage.name == "base":  # the results may decide among these
        return True
    return model.name == (stage.chosen or stage.models[-1].name)


def _evaluation_job(model: Model, evaluation: Evaluation, shared: dict[str, Any]) -> Job:
    options = shared | model.options | evaluation.options | {"model": model.location}
    settings_class = plans.EVALUATIONS[evaluation.command]
    settings = build_settings(settings_class, options, evaluation.entry, evaluation.option_entries)
    return Job(evaluation.command, evaluation.name, settings, model)


def _study_job(command: str, name: str, entry: Entry, inherited: dict[str, Any], reader: PlanReader) -> Job:
    settings_class = plans.STUDIES[command]
    entries = {} if entry.value is True else entry.fields(plans.options_of(settings_class))
    # The plan's `limit` and `workers` are meant for evaluations, and mean something else to a study.
    options = {option: value for option, value in inherited.items() if option not in ("limit", "workers")}
    options |= reader.values(entries)
    return Job(command, name, build_settings(settings_class, options, entry, entries))


def _select_job(stage: _Stage, entry: Entry, shared: dict[str, Any], reader: PlanReader) -> Job:
    candidates = () if "curves" in entry.fields(None) else [model.location for model in stage.models]
    return _study_job("select", f"select {stage.name}", entry, shared | {"candidates": candidates}, reader)


def _data_jobs(
    data_entry: Entry, evaluations: list[Evaluation], shared: dict[str, Any], reader: PlanReader
) -> Iterator[Job]:
    fields = data_entry.fields(plans.DATA_KEYS)
    corpus_options = reader.values({key: fields[key] for key in plans.CORPUS_KEYS if key in fields})
    options = shared | {"model": "tiny"} | corpus_options
    studies = {key: entry for key, entry in fields.items() if key not in plans.CORPUS_KEYS}
    enabled = {key: entry for key, entry in studies.items() if entry.value is not False}
    if entry := enabled.get("quantity"):
        has_runs = entry.is_mapping and "runs" in entry.fields(None)
        yield _study_job("scaling" if has_runs else "scaling_study", "quantity", entry, options, reader)
    if entry := enabled.get("redundancy"):
        yield _study_job("prune_study", "redundancy", entry, options, reader)
    if entry := enabled.get("overlap"):
        for evaluation in evaluations:
            if evaluation.command == "perplexity":
                continue
            benchmark = evaluation.options.get(plans.MAIN_INPUT[evaluation.command], "humaneval")
            name = f"overlap {evaluation.name}"
            yield _study_job("overlap", name, entry, options | {"benchmark": benchmark}, reader)
