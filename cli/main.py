"""The `stagewise` command. It imports little, so that it can answer Ctrl-C from the very start."""

import _thread
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

_INTERRUPTED = 130


def invoke(words: Sequence[str]) -> None:
    """It ends in `SystemExit`, or in the command's own error."""
    from .commands import app_for

    app_for(words)(list(words), prog_name="stagewise")


class _WithoutPandas:
    """pyarrow imports pandas only to ask whether a list is a Series, which doubles a small command's time."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas" and not sys.modules.keys() & {"ray", "transformers"}:  # these do use it
            raise ModuleNotFoundError(name=name)


class _Stop:
    """Turns Ctrl-C and a scheduler's SIGTERM into `KeyboardInterrupt`, and remembers that one came.

    A library that is interrupted while it loads may raise any other error in its place.
    """

    def __init__(self) -> None:
        self.was_asked = False
        # A shell's background job ignores Ctrl-C.
        self._signals = [
            number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN
        ]

    def __enter__(self) -> None:
        sys.unraisablehook = self._interrupt_again
        for number in self._signals:
            signal.signal(number, self._interrupt)
        os.register_at_fork(after_in_child=self._restore_defaults)  # a user's scorer may fork

    def __exit__(self, *error: object) -> None:
        self._restore_defaults()  # all is saved, so a further signal may end the process at once

    def _restore_defaults(self) -> None:
        for number in self._signals:
            signal.signal(number, signal.SIG_DFL)

    def _interrupt(self, number: int, frame: object) -> None:
        self.was_asked = True
        raise KeyboardInterrupt

    def _interrupt_again(self, unraisable: sys.UnraisableHookArgs) -> None:
        """Python prints and drops what a finalizer raises, and imports run many of those."""
        if unraisable.exc_type is KeyboardInterrupt:
            _thread.start_new_thread(_thread.interrupt_main, (signal.SIGTERM,))
        elif not self.was_asked:
            sys.__unraisablehook__(unraisable)


def main() -> None:
    stop = _Stop()
    try:
        with stop:
            _run()
    except BaseException as error:
        if stop.was_asked:
            print("Stopped. Finished work is kept, and the same command resumes.", file=sys.stderr)
            sys.exit(_INTERRUPTED)
        from ..schemas.errors import StagewiseError

        if not isinstance(error, StagewiseError):
            raise
        from ..report.terminal import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)


def _run() -> None:
    from ..schemas.errors import explaining_shortages

    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(200_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)  # nor is there any need to look for it at the end
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with explaining_shortages():
        invoke(sys.argv[1:])
