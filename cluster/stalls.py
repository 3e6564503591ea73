"""Tells an actor that hangs from one that is slow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .activity import counted_progress

STALL_SECONDS = 180.0
_PULSES = 36  # that an actor is asked for in that time, while it gives no answers
# Loading has no steps to count: imports block the whole process, and it may wait for another's download.
_SILENT_LOAD_FACTOR, _IDLE_LOAD_FACTOR = 2, 10


class Signs(NamedTuple):
    """How a kind of worker shows that it is at work."""

    progress: Callable[[Any], object] = counted_progress  # reads from it a value that keeps changing
    rest_seconds: float = 0.0  # for which that may rightly stand still


@dataclass
class StallWatch:
    """It adds up the crew's ticks rather than reading the clock, so a suspended driver blames no actor."""

    idle_seconds: float = 0.0  # since the last sign of progress
    silent_seconds: float = 0.0  # since the last reply of any kind
    awaits_pulse: bool = False
    pulse: object = None

    def tick(self, seconds: float) -> None:
        self.idle_seconds += seconds
        self.silent_seconds += seconds

    def reset(self) -> None:
        self.idle_seconds = self.silent_seconds = 0.0

    def is_pulse_due(self) -> bool:
        return not self.awaits_pulse and self.silent_seconds > STALL_SECONDS / _PULSES

    def take_pulse(self, pulse: object) -> bool:
        """Return whether it shows progress."""
        has_moved = pulse != self.pulse
        self.pulse, self.awaits_pulse, self.silent_seconds = pulse, False, 0.0
        if has_moved:
            self.reset()
        return has_moved

    def fault(self, is_loading: bool, rest_seconds: float) -> str | None:
        if self.silent_seconds > STALL_SECONDS * (_SILENT_LOAD_FACTOR if is_loading else 1):
            return f"did not respond for {self.silent_seconds:.0f} s"
        if self.idle_seconds > STALL_SECONDS * (_IDLE_LOAD_FACTOR if is_loading else 1) + rest_seconds:
            return f"made no progress for {self.idle_seconds:.0f} s"
        return None
