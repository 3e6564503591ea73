"""Makes a command's options from the fields of its settings class."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

# Short names, and those of human-eval and evalplus.
_OTHER_NAMES = {
    "n": ("-n",),
    "k": ("-k",),
    "benchmark": ("--problem_file",),
    "workers": ("--n_workers",),
}
_REPEATABLE = ("encoding",)
_PLACEHOLDERS = {
    "address": "HOST:PORT",
    "against": "FILE_OR_GROUP",
    "benchmark": "NAME_OR_FILE",
    "budget": "FLOPS",
    "by": "NAME",
    "curves": "TABLE",
    "data": "CORPUS",
    "fix": "NAME=X,NAME=X",
    "gpu_memory": "GB",
    "held_out": "CORPUS",
    "keep": "SHARE",
    "kept": "FILE",
    "lora": "RANK",
    "margin": "SHARE",
    "min_gain": "SHARE",
    "plot": "FILE",
    "predict": "TABLE",
    "replicas": "N|MIN-MAX",
    "sandboxes": "N|MIN-MAX",
    "scorer": "MODEL",
    "share": "SHARE",
    "shares": "SHARE,SHARE",
    "target": "LOSS",
    "threshold": "SHARE",
    "codebleu_weights": "W,W,W,W",
    "field": "NAME",
    "language": "NAME",
    "metrics": "NAME,NAME",
    "references": "FILE,FILE",
    "stop": "TEXT",
    "encoding": "[FILE=]NAME",
    "engine_args": "JSON",
    "items": "FILE",
    "k": "K,K",
    "memory": "MB",
    "out": "DIR",
    "packages": "NAME,NAME",
    "shots_from": "FILE",
    "tasks": "ID,ID",
    "temperature": "T",
    "timeout": "SECONDS",
    "top_p": "P",
}

AsJson = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]


def parameters(settings: Any) -> list[inspect.Parameter]:
    """Values pass on as text, so that the settings class alone checks them. None means not given."""
    fields = settings.__pydantic_fields__
    declared = (name for owner in settings.__mro__ for name in inspect.get_annotations(owner))
    arguments = [name for name, field in fields.items() if field.kw_only is False]
    names = dict.fromkeys([*arguments, *declared])  # a command's particular options before the shared ones
    as_json = inspect.Parameter("json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)
    return [*(_parameter(name, fields[name]) for name in names), as_json]


def _parameter(name: str, field: Any) -> inspect.Parameter:
    kind: Any = str
    flag = "--" + name.replace("_", "-")
    if field.kw_only is False:
        kind = list[str] if get_origin(field.annotation) is Sequence else str
        option = typer.Argument(help=field.description, metavar=name.upper(), show_default=False)
    elif bool in (field.annotation, *get_args(field.annotation)):
        kind = bool
        option = typer.Option(
            flag if field.default is False else f"{flag}/--no-{flag[2:]}", help=field.description
        )
    else:
        kind = list[str] if name in _REPEATABLE else str
        choices = "|".join(get_args(field.annotation)) if get_origin(field.annotation) is Literal else None
        has_default = isinstance(field.default, (str, int, float))
        option = typer.Option(
            flag,
            *_OTHER_NAMES.get(name, ()),
            help=field.description + (f" [default: {field.default}]" if has_default else ""),
            metavar=choices or field.title or _PLACEHOLDERS.get(name, "N"),
            show_default=False,
        )
    default = inspect.Parameter.empty if field.is_required() else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind | None, option]
    )
