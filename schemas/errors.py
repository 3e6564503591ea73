"""The errors that users see. Each message names the cause and the fix."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class StagewiseError(Exception):
    """Base of the errors below."""

    exit_status = 1


class InputError(StagewiseError):
    """A file, a model name or a setting is wrong."""

    exit_status = 2


class RunError(StagewiseError):
    """The machine or the cluster failed. Finished work is kept, and nothing is scored."""


class CannotWrite(RunError):
    """The run folder or the temporary folder takes no more."""


class TaskError(RunError):
    """One task failed each time that it was tried. The others may still succeed."""


class DeadlyTask(TaskError):
    """One task ended its worker each time."""


class WorkerLost(RunError):
    """A worker can do no more, though its actor lives."""


@contextmanager
def explaining_disks() -> Iterator[None]:
    """Temporary files and databases are written in many places, and any of them can meet a full disk."""
    try:
        yield
    except Exception as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if is_full or getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise CannotWrite(
                f"The disk for temporary files is full ({error}). Free some space or set TMPDIR, "
                f"and the same command resumes."
            ) from None
        raise
