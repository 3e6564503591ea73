"""Progress on standard error: bars in a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, Self

from .terminal import printable

_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 10.0
_MIN_STATUS_SECONDS = 2.0  # a status that lasts less than this is not worth a line in a log


class _Counter(NamedTuple):
    name: str
    total: int | None  # a stream has none
    read: Callable[[], int]
    initial_count: int
    started: float

    def rate(self) -> float:
        return (self.read() - self.initial_count) / max(time.monotonic() - self.started, 1e-9)

    def summary(self) -> str:
        done = self.read()
        rate = self.rate()
        if self.total is None:
            return f"{done:,}, {rate:,.0f}/s"
        left = timedelta(seconds=round((self.total - done) / rate)) if rate > 0 else "?"
        return f"{done}/{self.total}, {rate:.1f}/s, {left} left"


class Progress:
    """Shows a status and counters. A background thread polls them, so work never waits for the terminal."""

    def __init__(self, quiet: bool) -> None:
        self._counters: list[_Counter] = []
        self._status = ""
        self._waiting_for: Callable[[], str] = lambda: ""
        self._stopped = threading.Event()
        show = self._draw if sys.stderr.isatty() else self._log
        self._thread = threading.Thread(target=(lambda: None) if quiet else show, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        self._thread.join()

    def status(self, text: str) -> None:
        self._status = text

    def watch(self, waiting_for: Callable[[], str]) -> None:
        """Show the text that `waiting_for` returns in place of the status, whenever it is not empty."""
        self._waiting_for = waiting_for

    def counts(self) -> dict[str, dict[str, Any]]:
        return {
            counter.name: {"done": counter.read(), "total": counter.total, "rate": counter.rate()}
            for counter in self._counters
        }

    def follow(self, name: str, total: int | None, read: Callable[[], int]) -> None:
        """Show a counter whose value `read` returns. It replaces the status and any counter of that name."""
        self._status = ""
        others = [counter for counter in self._counters if counter.name != name]
        self._counters = [*others, _Counter(name, total, read, read(), time.monotonic())]

    def _current_status(self) -> str:
        return self._waiting_for() or self._status

    def _log_counters(self) -> None:
        line = "; ".join(f"{counter.name} {counter.summary()}" for counter in self._counters)
        print(line, file=sys.stderr, flush=True)

    def _log(self) -> None:
        logged_status = ""
        previous_status = ""
        status_since = 0.0
        counters_logged_at = time.monotonic()
        while not self._stopped.wait(_REDRAW_SECONDS):
            now = time.monotonic()
            status = self._current_status()
            if status != previous_status:
                previous_status = status
                status_since = now
            if status and status != logged_status and now - status_since > _MIN_STATUS_SECONDS:
                logged_status = status
                print(printable(status), file=sys.stderr, flush=True)
            if self._counters and now - counters_logged_at > _LOG_SECONDS:
                counters_logged_at = now
                self._log_counters()
        if self._counters:
            self._log_counters()

    def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            while not self._stopped.wait(_REDRAW_SECONDS):
                live.update(self._bars(), refresh=True)

    def _bars(self) -> Any:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        status = self._current_status()
        table = Table.grid(padding=(0, 2))
        for counter in self._counters:
            table.add_row(
                counter.name, ProgressBar(counter.total, counter.read(), width=30), counter.summary()
            )
        parts: list[Table | Text] = []
        if self._counters:
            parts.append(table)
        if status:
            parts.append(Text(printable(status)))
        return Group(*parts)
