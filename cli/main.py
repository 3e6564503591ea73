"""The `stagewise` command."""

import atexit
import gc
import inspect
import io
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from json import dumps
from typing import Any

import typer

from .. import Result, StagewiseError, _commands, doctor
from ..report.terminal import diagnosis_lines, printable, result_lines
from .options import AsJson, parameters

_INTERRUPTED = 130


def _show(json: bool, data: dict[str, Any], lines: list[str]) -> None:
    print(dumps(data) if json else "\n".join(map(printable, lines)))


def _command(function: Callable[..., Result], with_options: bool) -> Callable[..., None]:
    def command(**options: Any) -> None:
        json = options.pop("json")
        try:
            with redirect_stdout(sys.stderr):  # Ray prints its warnings there, where they would spoil --json
                result = function(**{name: value for name, value in options.items() if value is not None})
        except KeyboardInterrupt:
            print("Stopped. Finished work is kept, and the same command resumes.", file=sys.stderr)
            raise typer.Exit(_INTERRUPTED) from None
        _show(json, result.to_dict(), result_lines(result))
        raise typer.Exit(result.exit_status)

    options = parameters(vars(function)["settings"]) if with_options else []
    vars(command)["__signature__"] = inspect.Signature(options)
    return command


def _doctor(json: AsJson = False) -> None:
    diagnosis = doctor()
    _show(json, asdict(diagnosis), diagnosis_lines(diagnosis))
    raise typer.Exit(1 if diagnosis.problem or diagnosis.gpu_problem else 0)


def invoke(words: Sequence[str]) -> None:
    """It ends in `SystemExit`, or in the command's own error."""
    app = typer.Typer(
        help="Evaluate each stage of building a task-specific language model.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name, function in _commands.COMMANDS.items():  # all their options would slow every start
        app.command(name, help=function.__doc__)(_command(function, with_options=name in words[:1]))
    app.command("doctor", help=doctor.__doc__)(_doctor)
    app(list(words), prog_name="stagewise")


class _WithoutPandas:
    """pyarrow imports pandas only to ask whether a list is a Series, which doubles a small command's time."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas" and not sys.modules.keys() & {"ray", "transformers"}:  # these do use it
            raise ModuleNotFoundError(name=name)


def main() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)  # nor is there any need to look for it at the end
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop saves as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        invoke(sys.argv[1:])
    except StagewiseError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
