"""The JSON Schema of a plan, for editors. `python -m stagewise.schemas.plan_schema` prints it."""

import json
from typing import Any

from pydantic import TypeAdapter

from . import plans

_SCALAR = {"type": ["string", "number"]}
_ANNOTATIONS = ("title", "description", "default", "format")
# The commands that each study of the data stage can run.
_DATA_STUDIES = {
    "quantity": ("scaling", "scaling_study"),
    "redundancy": ("prune_study",),
    "overlap": ("overlap",),
}


def schema() -> dict[str, Any]:
    code_options = _all_options(plans.EVALUATIONS["code"])  # these include every shared option
    lists = {
        "models": _one_or_more({"$ref": "#/$defs/model"}),
        "evaluations": _one_or_more({"$ref": "#/$defs/evaluation"}),
    }
    stage = _object(lists | {"chosen": _SCALAR, "select": _object(_job_options(plans.STUDIES["select"]))})
    stages = _object({"data": _data_stage()}, additionalProperties=stage)
    properties = lists | {"stages": stages} | {name: code_options[name] for name in plans.SHARED_OPTIONS}
    return _object(properties, title="A Stagewise plan") | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"model": _model(code_options), "evaluation": _evaluation()},
    }


def _model(code_options: dict[str, Any]) -> dict[str, Any]:
    properties = {
        "model": _SCALAR,
        "name": _SCALAR,
        "revisions": _one_or_more(_SCALAR),
        "adapters": _one_or_more(_SCALAR),
    }
    properties |= {name: code_options[name] for name in plans.MODEL_OPTIONS}
    return {"anyOf": [_SCALAR, _object(properties, required=["model"])]}


def _evaluation() -> dict[str, Any]:
    commands = {}
    for command, settings_class in plans.EVALUATIONS.items():
        options = _job_options(settings_class) | {"name": _SCALAR}
        del options["model"]
        commands[command] = {"anyOf": [_SCALAR, {"type": "null"}, _object(options)]}
    return {"anyOf": [{"const": "code"}, _object(commands, maxProperties=1)]}


def _data_stage() -> dict[str, Any]:
    properties: dict[str, Any] = dict.fromkeys(plans.CORPUS_KEYS, _SCALAR)
    for study, commands in _DATA_STUDIES.items():
        options: dict[str, Any] = {}
        for command in commands:
            options |= _job_options(plans.STUDIES[command])
        properties[study] = {"anyOf": [{"type": "boolean"}, _object(options)]}
    return _object(properties)


def _job_options(settings_class: Any) -> dict[str, Any]:
    options = _all_options(settings_class)
    return {name: option for name, option in options.items() if name not in plans.SWEEP_OPTIONS}


def _all_options(settings_class: Any) -> dict[str, Any]:
    """Any value may also be written as on the command line, and a list of values makes a grid."""
    options = {}
    for name, field in TypeAdapter(settings_class).json_schema()["properties"].items():
        value = {"enum": field["enum"]} if "enum" in field else {"anyOf": [_unannotated(field), _SCALAR]}
        options[name] = {"description": field["description"]} | _one_or_more(value)
    return options


def _unannotated(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _unannotated(value) for key, value in node.items() if key not in _ANNOTATIONS}
    if isinstance(node, list):
        return [_unannotated(item) for item in node]
    return node


def _object(properties: dict[str, Any], **keywords: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False} | keywords


def _one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}


if __name__ == "__main__":
    print(json.dumps(schema(), separators=(",", ":")).replace('"description"', '\n"description"'))
