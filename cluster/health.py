"""Tells an actor that hangs from one that is slow."""

from dataclasses import dataclass

STALL_SECONDS = 180.0  # without a reply, or without progress, after which an actor counts as hung
_CHECKS_PER_STALL = 36  # health checks in that time, while the actor sends no responses
# A loading actor gets more time. Imports block its whole process, and it may wait for another's download.
_LOADING_SILENCE_FACTOR = 2
_LOADING_NO_PROGRESS_FACTOR = 10


@dataclass
class HealthMonitor:
    """Adds up the pool's ticks instead of reading the clock, so that a suspended driver blames no actor."""

    seconds_without_progress: float = 0.0
    seconds_without_reply: float = 0.0
    is_check_in_flight: bool = False
    last_progress: object = None  # the reply to the last health check

    def tick(self, seconds: float) -> None:
        self.seconds_without_progress += seconds
        self.seconds_without_reply += seconds

    def reset(self) -> None:
        self.seconds_without_progress = 0.0
        self.seconds_without_reply = 0.0

    def is_check_due(self) -> bool:
        return not self.is_check_in_flight and self.seconds_without_reply > STALL_SECONDS / _CHECKS_PER_STALL

    def record_check(self, progress: object) -> bool:
        """Take the reply to a health check, and return whether it shows progress."""
        has_progressed = progress != self.last_progress
        self.last_progress = progress
        self.is_check_in_flight = False
        self.seconds_without_reply = 0.0
        if has_progressed:
            self.seconds_without_progress = 0.0
        return has_progressed

    def describe_hang(self, is_loading: bool, grace_seconds: float) -> str | None:
        """Return why the actor counts as hung, or None if it does not."""
        silence_limit = no_progress_limit = STALL_SECONDS
        if is_loading:
            silence_limit *= _LOADING_SILENCE_FACTOR
            no_progress_limit *= _LOADING_NO_PROGRESS_FACTOR
        if self.seconds_without_reply > silence_limit:
            return f"did not respond for {self.seconds_without_reply:.0f} s"
        if self.seconds_without_progress > no_progress_limit + grace_seconds:
            return f"made no progress for {self.seconds_without_progress:.0f} s"
        return None
