"""Classifies Ray's errors, and words them for users."""

import ray

from ..schemas.errors import InputError, RunError, StagewiseError, WorkerLost

MAX_ATTEMPTS = 3  # at a request, a call or the start of an actor
_SUMMARY_LINES = 3


def cause_of(error: BaseException) -> BaseException:
    """Return what a remote call raised, without Ray's wrapper."""
    return getattr(error, "cause", None) or error


def is_input_error(error: BaseException) -> bool:
    return isinstance(cause_of(error), InputError)


def is_actor_lost(error: BaseException) -> bool:
    """Whether the actor can do no more work, as opposed to one call having raised."""
    if isinstance(error, ray.exceptions.RayTaskError):
        return isinstance(error.cause, WorkerLost)
    return True


def summarize(error: BaseException) -> str:
    """Return the error's type and first lines. If it quotes a traceback, add that one's last line."""
    message, _, traceback = str(error).strip().partition("Traceback (most recent call last):")
    lines = message.strip().splitlines()[:_SUMMARY_LINES] + traceback.splitlines()[-1:]
    return f"{type(error).__name__}: {' '.join(lines):.600}"


def to_user_error(role: str, error: BaseException) -> StagewiseError:
    """Return the error to show for a failed remote call. `role` names what failed, such as "replica"."""
    cause = cause_of(error)
    if isinstance(cause, StagewiseError):
        return type(cause)(*cause.args)
    return RunError(
        f"A {role} failed: {summarize(cause)} Finished work is kept, and the same command resumes."
    )
