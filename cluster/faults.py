"""Ray's errors in a user's terms."""

import ray

from ..schemas.errors import RunError, StagewiseError, WorkerLost

LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError, WorkerLost)


def brief(error: BaseException) -> str:
    lines = " ".join(str(error).strip().splitlines()[:3])
    return f"{type(error).__name__}: {lines:.600}"


def explained(role: str, error: BaseException) -> StagewiseError:
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, StagewiseError):
        return type(cause)(*cause.args)
    return RunError(f"A {role} failed: {brief(cause)} Finished work is kept, and the same command resumes.")
