"""The JSON Schema of a plan, for editors. `python -m stagewise.schemas.plan_schema` prints it."""

import json
from typing import Any

from pydantic import TypeAdapter

from . import plans

_NAME = {"type": ["string", "number"]}


def _object(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False} | more


def _one_or_more(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def _options(kind: Any) -> dict[str, Any]:
    """Any value may also be written as on the command line, and a list of them makes a grid."""
    found = TypeAdapter(kind).json_schema()["properties"]
    return {
        name: {"description": own["description"]}
        | _one_or_more({"enum": own["enum"]} if "enum" in own else {"anyOf": [_plain(own), _NAME]})
        for name, own in found.items()
    }


def _plain(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {
            k: _plain(v) for k, v in schema.items() if k not in ("title", "description", "default", "format")
        }
    return [_plain(own) for own in schema] if isinstance(schema, list) else schema


def schema() -> dict[str, Any]:
    def options(*kinds: Any, without: tuple[str, ...] = ()) -> dict[str, Any]:
        found = {name: own for kind in kinds for name, own in _options(kind).items()}
        return {name: own for name, own in found.items() if name not in (*plans.SWEEPS_OWN, *without)}

    shared = _options(plans.EVALUATIONS["code"])
    evaluations = {
        command: {
            "anyOf": [_NAME, {"type": "null"}, _object(options(kind, without=("model",)) | {"name": _NAME})]
        }
        for command, kind in plans.EVALUATIONS.items()
    }
    model = {"model": _NAME, "name": _NAME, "revisions": _one_or_more(_NAME), "adapters": _one_or_more(_NAME)}
    model |= {name: shared[name] for name in plans.MODEL_OPTIONS}
    lists = {name: _one_or_more({"$ref": f"#/$defs/{name[:-1]}"}) for name in ("models", "evaluations")}
    studies = {
        "quantity": ("scaling", "scaling_study"),
        "redundancy": ("prune_study",),
        "overlap": ("overlap",),
    }
    data = dict.fromkeys(plans.DATA_KEYS, _NAME) | {
        name: {"anyOf": [{"type": "boolean"}, _object(options(*(plans.STUDIES[own] for own in commands)))]}
        for name, commands in studies.items()
    }
    stage = _object(lists | {"chosen": _NAME, "select": _object(options(plans.STUDIES["select"]))})
    stages = _object({"data": _object(data)}, additionalProperties=stage)
    return _object(
        lists | {"stages": stages} | {name: shared[name] for name in plans.SHARED_OPTIONS},
        title="A Stagewise plan",
        **{
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$defs": {
                "model": {"anyOf": [_NAME, _object(model, required=["model"])]},
                "evaluation": {"anyOf": [{"const": "code"}, _object(evaluations, maxProperties=1)]},
            },
        },
    )


if __name__ == "__main__":
    print(json.dumps(schema(), separators=(",", ":")).replace('"description"', '\n"description"'))
