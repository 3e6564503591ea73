"""Progress on standard error: bars in a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, Self

from .terminal import printable

_REDRAW_SECONDS, _LOG_SECONDS = 0.25, 10.0
_BRIEF_SECONDS = 2.0  # a status that lasts less than this is not worth a line in a log


class _Counter(NamedTuple):
    name: str
    total: int | None  # a stream has none
    read: Callable[[], int]
    first: int
    started: float

    def rate(self) -> float:
        return (self.read() - self.first) / max(time.monotonic() - self.started, 1e-9)

    def figures(self) -> str:
        done, rate = self.read(), self.rate()
        if self.total is None:
            return f"{done:,}, {rate:,.0f}/s"
        left = timedelta(seconds=round((self.total - done) / rate)) if rate > 0 else "?"
        return f"{done}/{self.total}, {rate:.1f}/s, {left} left"


class Progress:
    """It reads its counters from a thread of its own, so the work never waits for the terminal."""

    def __init__(self, quiet: bool) -> None:
        self._counters: list[_Counter] = []
        self._status = ""
        self._waits: Callable[[], str] = str
        self._ended = threading.Event()
        show = self._draw if sys.stderr.isatty() else self._log
        self._thread = threading.Thread(target=(lambda: None) if quiet else show, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()
        self._thread.join()

    def status(self, text: str) -> None:
        self._status = text

    def watch(self, waits: Callable[[], str]) -> None:
        """While `waits` names something, that is shown in place of the status."""
        self._waits = waits

    def counts(self) -> dict[str, dict[str, Any]]:
        return {
            own.name: {"done": own.read(), "total": own.total, "rate": own.rate()} for own in self._counters
        }

    def follow(self, name: str, total: int | None, read: Callable[[], int]) -> None:
        self._status = ""
        others = [counter for counter in self._counters if counter.name != name]
        self._counters = [*others, _Counter(name, total, read, read(), time.monotonic())]

    def _line(self) -> str:
        return "; ".join(f"{counter.name} {counter.figures()}" for counter in self._counters)

    def _log(self) -> None:
        said, seen, since, logged = "", "", 0.0, time.monotonic()
        while not self._ended.wait(_REDRAW_SECONDS):
            now, status = time.monotonic(), self._waits() or self._status
            seen, since = status, since if status == seen else now
            if status not in ("", said) and now - since > _BRIEF_SECONDS:
                print(printable(said := status), file=sys.stderr, flush=True)
            if self._counters and now - logged > _LOG_SECONDS:
                logged = now
                print(self._line(), file=sys.stderr, flush=True)
        if self._counters:
            print(self._line(), file=sys.stderr, flush=True)

    def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            while not self._ended.wait(_REDRAW_SECONDS):
                live.update(self._bars(), refresh=True)

    def _bars(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        status = Text(printable(self._waits() or self._status))
        table = Table.grid(padding=(0, 2))
        for counter in self._counters:
            table.add_row(
                counter.name, ProgressBar(counter.total, counter.read(), width=30), counter.figures()
            )
        return Group(*([table] if self._counters else []), *([status] if status else []))
