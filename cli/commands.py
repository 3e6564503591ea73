"""The subcommands: each calls its Python function and prints the result."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import asdict
from json import dumps
from typing import Annotated, Any

import typer

from .. import Result, __version__, _commands, doctor
from ..report.terminal import diagnosis_lines, printable, result_lines
from .options import AsJson, parameters

_STDOUT_PATHS = ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


@contextmanager
def _descriptor_to_stderr() -> Iterator[None]:
    """Send to standard error what child processes and C libraries write to standard output."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _show(json: bool, data: dict[str, Any], lines: list[str]) -> None:
    print(dumps(data) if json else "\n".join(map(printable, lines)))


def _command(function: Callable[..., Result], with_options: bool) -> Callable[..., None]:
    def command(**options: Any) -> None:
        json = options.pop("json")
        # Ray and users' scorers print to standard output, where that would spoil --json.
        guards_descriptor = json and options.get("items") not in _STDOUT_PATHS
        with redirect_stdout(sys.stderr), _descriptor_to_stderr() if guards_descriptor else nullcontext():
            result = function(**{name: value for name, value in options.items() if value is not None})
        _show(json, result.to_dict(), result_lines(result))
        raise typer.Exit(result.exit_status)

    options = parameters(vars(function)["settings"]) if with_options else []
    vars(command)["__signature__"] = inspect.Signature(options)
    return command


def _doctor(json: AsJson = False) -> None:
    diagnosis = doctor()
    _show(json, asdict(diagnosis), diagnosis_lines(diagnosis))
    raise typer.Exit(1 if diagnosis.problem or diagnosis.gpu_problem else 0)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"stagewise {__version__}")
        raise typer.Exit


def _main_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def app_for(words: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Evaluate each stage of building a task-specific language model.",
        callback=_main_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name, function in _commands.COMMANDS.items():  # all their options would slow every start
        app.command(name, help=function.__doc__)(_command(function, with_options=name in words[:1]))
    app.command("doctor", help=doctor.__doc__)(_doctor)
    return app
