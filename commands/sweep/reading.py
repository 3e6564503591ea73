"""The parts of a plan file: its models, its evaluations and their options."""

import os
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, get_origin

from ...evaluators.catalogue import is_named
from ...schemas import plans
from ...schemas.errors import InputError
from ...schemas.plans import Model
from ...schemas.rows import field_name
from ...schemas.settings.checking import SettingError, checked
from ...schemas.settings.sweeps import StatusSettings
from ...storage.listing import expand
from ...storage.streams import split_name
from ...storage.yaml_file import Entry

MOST_JOBS = 100_000


class Evaluation(NamedTuple):
    command: str
    name: str
    options: dict[str, Any]
    entries: dict[str, Entry]  # where they stand; the key "" is the evaluation itself


class Reader:
    """Paths are taken from the plan's own folder."""

    def __init__(self, plan: str) -> None:
        self._folder = os.path.dirname(plan.partition("?")[0]) if "://" not in plan else ""
        self.relative_paths: set[str] = set()

    def path(self, entry: Entry) -> str:
        path = self._joined(text := located(entry))
        self.relative_paths |= set() if "://" in text or text.startswith(("/", "~")) else {path}
        return path

    def _joined(self, text: str) -> str:
        return (
            text if "://" in text else os.path.normpath(os.path.join(self._folder, os.path.expanduser(text)))
        )

    def model(self, entry: Entry) -> str:
        """What is neither there nor written as a path is a hub name."""
        text = located(entry)
        is_path = (
            text.startswith((".", "/", "~"))
            or text.partition("@")[0].count("/") > 1
            or set("*?[") & set(text)
        )
        return self.path(entry) if is_path or os.path.exists(self._joined(text)) else text

    def value(self, name: str, entry: Entry) -> Any:
        if name in ("model", "scorer"):
            return self.model(entry)
        if name == "benchmark" and is_named(entry.text()) and not os.path.exists(self._joined(entry.text())):
            return entry.text()
        return self.path(entry) if name in (*plans.INPUTS, "out") else entry.value

    def values(self, entries: dict[str, Entry]) -> dict[str, Any]:
        return {name: self.value(name, entry) for name, entry in entries.items()}

    def models(self, given: Entry | None, stage: str) -> Iterator[Model]:
        for entry in given.listed() if given else ():
            own = entry.fields(plans.MODEL_KEYS) if entry.is_mapping else {"model": entry}
            if "model" not in own:
                raise entry.error("`model` is missing")
            options = self.values({name: own[name] for name in plans.MODEL_OPTIONS if name in own})
            settle(plans.EVALUATIONS["code"], options | {"model": "any"}, own | {"": entry})
            found = self._matches(own["model"])
            if "revisions" in own:
                revisions = [each.text() for each in own["revisions"].listed()]
                found = [(f"{name}@{at}", f"{place}@{at}") for name, place in found for at in revisions]
            if "name" in own:
                found = [(own["name"].text() + f" {name}" * (len(found) > 1), place) for name, place in found]
            adapters = (
                [match for each in own["adapters"].listed() for match in self._matches(each)]
                if "adapters" in own
                else []
            )
            for name, place in found:
                if not (stage and adapters):  # in a stage, the base is an earlier stage's model
                    yield Model(name, place, None, stage, options)
                yield from (
                    Model(f"{name}+{short}", adapter, place, stage, options) for short, adapter in adapters
                )

    def evaluations(self, given: Entry | None, defaults: dict[str, dict[str, Any]]) -> Iterator[Evaluation]:
        """A list in place of a single value makes a grid."""
        for entry in given.listed() if given else ():
            command, own = _command(entry)
            kind = plans.EVALUATIONS[command]
            label = own.pop("name", None)
            axes = {
                name: each.listed()
                for name, each in own.items()
                if each.is_list and not _takes_list(kind, name)
            }
            for at, point in enumerate(product(*axes.values())):
                if at >= MOST_JOBS:
                    raise entry.error(f"the grid has more than the limit of {MOST_JOBS:,} points")
                entries = own | dict(zip(axes, point, strict=True))
                options = defaults.get(command, {}) | self.values(entries)
                source = split_name(str(options.get(plans.MAIN_INPUT[command], "humaneval")).rstrip("/*"))[0]
                name = label.text() if label else f"{command} {source}"
                varied = [key for key in axes if label or key != plans.MAIN_INPUT[command]]
                name += "".join(f" {key}={entries[key].value}" for key in varied)
                yield Evaluation(command, name, options, entries | {"": entry})
            if not all(axes.values()):
                raise entry.error("an empty list leaves nothing to run")

    def _matches(self, entry: Entry) -> list[tuple[str, str]]:
        """Return each one's name, which is its place as seen from the plan, and its place."""
        if not (places := expand(self.model(entry))):
            raise entry.error(f"no folder matches {entry.text()}")
        prefix = os.path.normpath(self._folder) + "/"
        return [(place.partition("?")[0].removeprefix(prefix), place) for place in places]


def located(entry: Entry) -> str:
    """Refuse a URI with a credential, before any message can repeat it."""
    return str(settle(StatusSettings, {"run": entry.text()}, {"": entry}).run)


def settle(kind: Any, options: dict[str, Any], entries: dict[str, Entry]) -> Any:
    try:
        return checked(
            kind, {name: value for name, value in options.items() if name in kind.__pydantic_fields__}
        )
    except SettingError as error:
        raise entries.get(error.name, entries[""]).error(str(error)) from None


def _command(entry: Entry) -> tuple[str, dict[str, Entry]]:
    if not entry.is_mapping and field_name(entry.text()) == "code":
        return "code", {}
    found = entry.fields(plans.EVALUATIONS)
    if len(entry.value) != 1:
        raise entry.error("give one command to a `-`, with its options indented below it")
    command = field_name(next(iter(entry.value)))
    if (own := found.get(command)) is None or not own.is_mapping:
        return command, {plans.MAIN_INPUT[command]: own} if own else {}
    return command, own.fields(
        ["name", *(key for key in plans.options_of(plans.EVALUATIONS[command]) if key != "model")]
    )


def _takes_list(kind: Any, name: str) -> bool:
    return get_origin(kind.__pydantic_fields__[name].annotation) is Sequence


def unique(names: Sequence[str], what: str, plan: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"{plan} has two {what}s called {name!r}. Give one a `name`.")
        seen.add(name)
