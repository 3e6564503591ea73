"""The `stagewise` command."""

import inspect
import io
import signal
import sys
from collections.abc import Callable
from dataclasses import asdict
from json import dumps
from typing import Any

import typer

from .. import Result, StagewiseError, _commands, doctor
from ..report.terminal import diagnosis_lines, printable, result_lines
from .options import AsJson, parameters

_INTERRUPTED = 130

app = typer.Typer(
    help="Evaluate each stage of building a task-specific language model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show(json: bool, data: dict[str, Any], lines: list[str]) -> None:
    print(dumps(data) if json else "\n".join(map(printable, lines)))


def _add(name: str, function: Callable[..., Result]) -> None:
    def command(**options: Any) -> None:
        json = options.pop("json")
        try:
            result = function(**{name: value for name, value in options.items() if value is not None})
        except KeyboardInterrupt:
            print("Stopped. Finished work is kept, and the same command resumes.", file=sys.stderr)
            raise typer.Exit(_INTERRUPTED) from None
        _show(json, result.to_dict(), result_lines(result))
        raise typer.Exit(result.exit_status)

    # Making every command's options would take a tenth of the time to start.
    options = parameters(vars(function)["settings"]) if name in sys.argv else []
    vars(command)["__signature__"] = inspect.Signature(options)
    app.command(name, help=function.__doc__)(command)


for _name, _function in _commands.COMMANDS.items():
    _add(_name, _function)


@app.command("doctor", help=doctor.__doc__)
def _doctor(json: AsJson = False) -> None:
    diagnosis = doctor()
    _show(json, asdict(diagnosis), diagnosis_lines(diagnosis))
    raise typer.Exit(1 if diagnosis.problem else 0)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop saves as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="stagewise")
    except StagewiseError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
