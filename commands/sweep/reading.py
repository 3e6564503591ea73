"""Reads the entries of a plan file: its models, its evaluations and their options."""

import os
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, get_origin

from ...evaluators.catalogue import is_named
from ...evaluators.scorers import SCORERS
from ...evaluators.scorers.user_file import is_scorer_file
from ...schemas import plans
from ...schemas.plans import Model
from ...schemas.rows import field_name
from ...schemas.settings.checking import SettingError, checked
from ...schemas.settings.sweeps import StatusSettings
from ...storage.listing import expand
from ...storage.streams import split_name
from ...storage.yaml_file import Entry

MAX_JOBS = 100_000


class Evaluation(NamedTuple):
    command: str
    name: str
    options: dict[str, Any]
    entry: Entry  # the evaluation in the plan file, for the line of an error
    option_entries: dict[str, Entry]


class _NamedLocation(NamedTuple):
    name: str
    location: str


class PlanReader:
    """Resolves relative paths from the plan's folder, and collects them in `relative_paths`."""

    def __init__(self, plan_path: str) -> None:
        self._folder = "" if "://" in plan_path else os.path.dirname(plan_path.partition("?")[0])
        self.relative_paths: set[str] = set()

    def value(self, option: str, entry: Entry) -> Any:
        if option == "scorer" and is_scorer_file(entry.text()):
            return self._path(entry)
        if option == "scorer" and entry.text() in ("auto", *SCORERS):
            return entry.text()
        if option in ("model", "scorer"):  # in a prune study, the scorer is a model
            return self._model_location(entry)
        if option == "benchmark" and is_named(entry.text()) and not self._exists(entry.text()):
            return entry.text()
        if option in (*plans.INPUTS, "out"):
            return self._path(entry)
        return entry.value

    def values(self, entries: dict[str, Entry]) -> dict[str, Any]:
        return {option: self.value(option, entry) for option, entry in entries.items()}

    def models(self, section: Entry | None, stage: str) -> Iterator[Model]:
        """Patterns, revisions and adapters multiply an entry into several models."""
        for entry in _listed(section):
            fields = entry.fields(plans.MODEL_KEYS) if entry.is_mapping else {"model": entry}
            if "model" not in fields:
                raise entry.error("`model` is missing")
            options = self.values({name: fields[name] for name in plans.MODEL_OPTIONS if name in fields})
            check_model_options(options, entry, fields)
            bases = self._checkpoints(fields)
            adapters = [match for item in _listed(fields.get("adapters")) for match in self._matches(item)]
            for base in bases:
                if not (stage and adapters):  # in a stage, the adapters' base is an earlier stage's model
                    yield Model(base.name, base.location, None, stage, options)
                for adapter in adapters:
                    yield Model(
                        f"{base.name}+{adapter.name}", adapter.location, base.location, stage, options
                    )

    def evaluations(self, section: Entry | None, defaults: dict[str, dict[str, Any]]) -> Iterator[Evaluation]:
        """A list in place of a single value makes a grid. `defaults` holds options by command."""
        for entry in _listed(section):
            command, fields = _command_and_options(entry)
            label = fields.pop("name", None)
            axes = {
                option: value.listed()
                for option, value in fields.items()
                if value.is_list and not _takes_list(plans.EVALUATIONS[command], option)
            }
            if not all(axes.values()):
                raise entry.error("an empty list leaves nothing to run")
            for count, values in enumerate(product(*axes.values()), 1):
                if count > MAX_JOBS:
                    raise entry.error(f"the grid has more than the limit of {MAX_JOBS:,} points")
                point = dict(zip(axes, values, strict=True))
                options = defaults.get(command, {}) | self.values(fields | point)
                name = _evaluation_name(command, label, options, point)
                yield Evaluation(command, name, options, entry, fields | point)

    def _checkpoints(self, fields: dict[str, Entry]) -> list[_NamedLocation]:
        """Return what a model's entry names, apart from its adapters."""
        matches = self._matches(fields["model"])
        if "revisions" in fields:
            revisions = [item.text() for item in fields["revisions"].listed()]
            matches = [
                _NamedLocation(f"{name}@{revision}", f"{location}@{revision}")
                for name, location in matches
                for revision in revisions
            ]
        if "name" not in fields:
            return matches
        label = fields["name"].text()
        if len(matches) == 1:
            return [matches[0]._replace(name=label)]
        return [match._replace(name=f"{label} {match.name}") for match in matches]

    def _matches(self, entry: Entry) -> list[_NamedLocation]:
        """Expand a pattern. Each match is named by its path from the plan's folder."""
        locations = expand(self._model_location(entry))
        if not locations:
            raise entry.error(f"no folder matches {entry.text()}")
        prefix = os.path.normpath(self._folder) + "/"
        return [
            _NamedLocation(location.partition("?")[0].removeprefix(prefix), location)
            for location in locations
        ]

    def _model_location(self, entry: Entry) -> str:
        """What neither exists nor is written as a path is a hub name."""
        text = _location_text(entry)
        looks_like_path = (
            text.startswith((".", "/", "~"))
            or text.partition("@")[0].count("/") > 1
            or any(wildcard in text for wildcard in "*?[")
        )
        return self._path(entry) if looks_like_path or self._exists(text) else text

    def _path(self, entry: Entry) -> str:
        text = _location_text(entry)
        path = self._resolve(text)
        if "://" not in text and not text.startswith(("/", "~")):
            self.relative_paths.add(path)
        return path

    def _exists(self, text: str) -> bool:
        return os.path.exists(self._resolve(text))

    def _resolve(self, text: str) -> str:
        if "://" in text:
            return text
        return os.path.normpath(os.path.join(self._folder, os.path.expanduser(text)))


def build_settings(
    settings_class: Any, options: dict[str, Any], entry: Entry, option_entries: dict[str, Entry]
) -> Any:
    """Validate the options that the class has. An error names the option's line, or else that of `entry`."""
    fields = {name: value for name, value in options.items() if name in settings_class.__pydantic_fields__}
    try:
        return checked(settings_class, fields)
    except SettingError as error:
        raise option_entries.get(error.name, entry).error(str(error)) from None


def check_model_options(options: dict[str, Any], entry: Entry, option_entries: dict[str, Entry]) -> Any:
    """Validate options that belong to no one command. The settings of `code` have them all."""
    return build_settings(plans.EVALUATIONS["code"], options | {"model": "any"}, entry, option_entries)


def _location_text(entry: Entry) -> str:
    """Refuse a URI with a credential, before any message can repeat it."""
    return str(build_settings(StatusSettings, {"run": entry.text()}, entry, {}).run)


def _listed(entry: Entry | None) -> Sequence[Entry]:
    return entry.listed() if entry else ()


def _command_and_options(entry: Entry) -> tuple[str, dict[str, Entry]]:
    """Read `code`, `COMMAND:`, `COMMAND: FILE` or `COMMAND: {OPTIONS}`."""
    if not entry.is_mapping and field_name(entry.text()) == "code":
        return "code", {}
    fields = entry.fields(plans.EVALUATIONS)
    if len(entry.value) != 1:
        raise entry.error("give one command to a `-`, with its options indented below it")
    command = field_name(next(iter(entry.value)))
    body = fields.get(command)
    if body is None:
        return command, {}
    if not body.is_mapping:
        return command, {plans.MAIN_INPUT[command]: body}
    options = [option for option in plans.options_of(plans.EVALUATIONS[command]) if option != "model"]
    return command, body.fields(["name", *options])


def _evaluation_name(
    command: str, label: Entry | None, options: dict[str, Any], point: dict[str, Entry]
) -> str:
    """Return the label, or else the command and its input, followed by the grid's values."""
    main_input = plans.MAIN_INPUT[command]
    if label:
        words = [label.text()]
    else:
        source = str(options.get(main_input, "humaneval")).rstrip("/*")
        words = [command, split_name(source)[0]]
    words += [f"{option}={entry.value}" for option, entry in point.items() if label or option != main_input]
    return " ".join(words)


def _takes_list(settings_class: Any, option: str) -> bool:
    return get_origin(settings_class.__pydantic_fields__[option].annotation) is Sequence
