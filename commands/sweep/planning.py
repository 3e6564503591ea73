"""From a plan file to its jobs."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from ...schemas import plans
from ...schemas.plans import Job, Model, Plan
from ...schemas.settings.sweeps import SweepSettings
from ...storage.layout import folder_name
from ...storage.yaml_file import Entry, read_yaml
from .reading import MOST_JOBS, Evaluation, Reader, settle, unique

_USUAL_STAGES = ("data", "base", "pretrained", "finetuned")
_AFTER_PRETRAINING = {"bench": {"shots": 5}}
_AFTER_FINE_TUNING: dict[str, dict[str, Any]] = {"bench": {"shots": 1, "metrics": ("chrf",)}}


def read_plan(settings: SweepSettings) -> Plan:
    path = str(settings.plan)
    root, reader = read_yaml(path, settings.encoding), Reader(path)
    top = root.fields(plans.PLAN_KEYS)
    entries = {name: top[name] for name in plans.SHARED_OPTIONS if name in top} | {"": root}
    shared = reader.values({name: entry for name, entry in entries.items() if name})
    shared |= {name: own for name in ("out", "address", "replicas") if (own := getattr(settings, name))}
    shared = {"out": folder_name(path), **shared, "encoding": settings.encoding, "quiet": settings.quiet}
    shared["replicas"] = settle(plans.EVALUATIONS["code"], shared | {"model": "any"}, entries).replicas
    stages = _stages(top.get("stages"))
    data = stages.pop("data", None)
    fields = {name: own.fields(plans.STAGE_KEYS) for name, own in stages.items()}
    models = {"": list(reader.models(top.get("models"), ""))}
    models |= {name: list(reader.models(own.get("models"), name)) for name, own in fields.items()}
    evaluations = {"": list(reader.evaluations(top.get("evaluations"), {}))}
    for name, own in fields.items():
        if not models[name]:
            raise stages[name].error(f"the stage `{name}` has no `models`")
        defaults = _AFTER_PRETRAINING if name in ("base", "pretrained") else _AFTER_FINE_TUNING
        evaluations[name] = list(reader.evaluations(own.get("evaluations"), defaults))
    every = [own for some in evaluations.values() for own in some]
    unique([own.name for own in every], "evaluation", path)
    unique([own.name for some in models.values() for own in some], "model", path)
    if len(every) * sum(map(len, models.values())) > MOST_JOBS:
        raise root.error(f"the plan has more than the limit of {MOST_JOBS:,} jobs")
    jobs = list(_data_jobs(data, every, reader, shared)) if data else []
    jobs += [
        _select(own["select"], models[name], reader, shared)
        for name, own in fields.items()
        if "select" in own
    ]
    chosen = {name: _chosen(own["chosen"], models[name]) for name, own in fields.items() if "chosen" in own}
    for model, own in _pairs(models, evaluations, chosen):
        options = shared | model.options | own.options | {"model": model.location}
        jobs.append(
            Job(own.command, own.name, settle(plans.EVALUATIONS[own.command], options, own.entries), model)
        )
    if not jobs:
        raise root.error("the plan needs `models` and `evaluations`, or `stages` with those")
    return Plan(
        jobs,
        shared,
        chosen,
        reader.relative_paths - {reader.value("out", top["out"]) if "out" in top else ""},
    )


def _stages(given: Entry | None) -> dict[str, Entry]:
    """Stages come in the order written. Any other name is a further fine-tuning."""
    found = given.fields(None) if given else {}
    stages = {
        name.replace("_", "") if name.replace("_", "") in _USUAL_STAGES else name: own
        for name, own in found.items()
    }
    for name, entry in stages.items():
        if name not in _USUAL_STAGES and (
            near := get_close_matches(name, set(_USUAL_STAGES) - stages.keys(), 1, 0.75)
        ):
            raise entry.error(f"there is no stage `{name}`. Did you mean `{near[0]}`?")
    usual = [name for name in stages if name in _USUAL_STAGES[1:]]
    if given and usual != sorted(usual, key=_USUAL_STAGES.index):
        raise given.error("write the stages in the order base, pretrained, finetuned")
    return stages


def _pairs(
    models: dict[str, list[Model]], evaluations: dict[str, list[Evaluation]], chosen: dict[str, str]
) -> Iterator[tuple[Model, Evaluation]]:
    """A stage's evaluations run at every later stage too, and on the model that it is compared with."""
    stages = list(models)
    for at, stage in enumerate(stages):
        for model in models[stage]:
            may_stand = stage == "base" or model.name == chosen.get(stage, models[stage][-1].name)
            reach = at + 1 + bool(stage and may_stand)
            yield from ((model, own) for earlier in stages[:reach] for own in evaluations[earlier])


def _chosen(entry: Entry, models: list[Model]) -> str:
    names = [model.name for model in models]
    if (name := entry.text().removeprefix("./")) not in names:
        raise entry.error(
            f"`{name}` is not a model of this stage. Did you mean "
            f"`{get_close_matches(name, names, 1, 0)[0]}`?"
        )
    return name


def _study(command: str, name: str, entry: Entry, given: dict[str, Any], reader: Reader) -> Job:
    kind = plans.STUDIES[command]
    own = {} if entry.value is True else entry.fields(plans.options_of(kind))
    given = {key: value for key, value in given.items() if key not in ("limit", "workers")}
    return Job(command, name, settle(kind, given | reader.values(own), own | {"": entry}))


def _select(entry: Entry, models: list[Model], reader: Reader, shared: dict[str, Any]) -> Job:
    candidates = () if "curves" in entry.fields(None) else [model.location for model in models]
    return _study(
        "select",
        f"select {models[0].stage}",
        entry,
        shared | {"candidates": candidates},
        reader,
    )


def _data_jobs(
    data: Entry, evaluations: list[Evaluation], reader: Reader, shared: dict[str, Any]
) -> Iterator[Job]:
    own = data.fields(plans.DATA_KEYS)
    given = (
        shared
        | {"model": "tiny"}
        | reader.values({key: own[key] for key in plans.DATA_KEYS[:4] if key in own})
    )
    asked = {key: own[key] for key in plans.DATA_KEYS[4:] if key in own and own[key].value is not False}
    if entry := asked.get("quantity"):
        is_table = entry.is_mapping and "runs" in entry.fields(None)
        yield _study("scaling" if is_table else "scaling_study", "quantity", entry, given, reader)
    if entry := asked.get("redundancy"):
        yield _study("prune_study", "redundancy", entry, given, reader)
    if entry := asked.get("overlap"):
        for each in evaluations:
            benchmark = each.options.get(plans.MAIN_INPUT[each.command], "humaneval")
            if each.command != "perplexity":
                yield _study(
                    "overlap",
                    f"overlap {each.name}",
                    entry,
                    given | {"benchmark": benchmark},
                    reader,
                )
