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

from .. import (
    Result,
    StagewiseError,
    bench,
    cloze,
    code,
    compare,
    doctor,
    execute,
    init,
    overlap,
    perplexity,
    prune,
    prune_study,
    run,
    scaling,
    scaling_study,
    select,
    similarity,
    status,
)
from .._commands import report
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


def _add(function: Callable[..., Result]) -> None:
    def command(**options: Any) -> None:
        json = options.pop("json")
        try:
            result = function(**{name: value for name, value in options.items() if value is not None})
        except KeyboardInterrupt:
            print("Stopped. Finished work is kept, and the same command resumes.", file=sys.stderr)
            raise typer.Exit(_INTERRUPTED) from None
        _show(json, result.to_dict(), result_lines(result))
        raise typer.Exit(result.exit_status)

    vars(command)["__signature__"] = inspect.Signature(parameters(vars(function)["settings"]))
    app.command(function.__name__.replace("_", "-"), help=function.__doc__)(command)


for _function in (
    code,
    execute,
    perplexity,
    cloze,
    bench,
    similarity,
    scaling,
    scaling_study,
    prune,
    prune_study,
    overlap,
    select,
    run,
    status,
    init,
    compare,
    report,
):
    _add(_function)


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
