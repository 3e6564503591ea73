"""Ray's errors in a user's terms."""

import ray

from ..schemas.errors import InputError, RunError, StagewiseError, WorkerLost

ATTEMPTS = 3


def cause_of(error: BaseException) -> BaseException:
    """Ray wraps what a task raises."""
    return getattr(error, "cause", None) or error


def is_input_error(error: BaseException) -> bool:
    return isinstance(cause_of(error), InputError)


def is_loss(error: BaseException) -> bool:
    """Whether the actor can do no more, as opposed to a call that raised."""
    return not isinstance(error, ray.exceptions.RayTaskError) or isinstance(error.cause, WorkerLost)


def brief(error: BaseException) -> str:
    """Return its first lines. If it quotes a traceback, the last line of that gives the cause."""
    message, _, traceback = str(error).strip().partition("Traceback (most recent call last):")
    lines = message.strip().splitlines()[:3] + traceback.splitlines()[-1:]
    return f"{type(error).__name__}: {' '.join(lines):.600}"


def explained(role: str, error: BaseException) -> StagewiseError:
    cause = cause_of(error)
    if isinstance(cause, StagewiseError):
        return type(cause)(*cause.args)
    return RunError(f"A {role} failed: {brief(cause)} Finished work is kept, and the same command resumes.")
