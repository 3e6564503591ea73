"""The errors that users see. Each message names the cause and the fix."""

import errno
import re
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


class Damaged(RunError):
    """A file of the run folder is missing, or is not as it was written."""


class RequestFailed(RunError):
    """One task failed each time that it was tried. The others may still succeed."""


class RequestKilledWorker(RequestFailed):
    """One task killed its worker each time that it was tried."""


class WorkerLost(RunError):
    """A worker can do no more work, though its actor is alive."""


# Libraries in C and C++ report a failed allocation only in the text of some other error.
_NO_MEMORY = re.compile(
    r"(?i)out of memory|(cannot|can't) allocate memory|bad_alloc|failed to map segment|can't start new thread"
    r"|failed to launch worker thread"
)


@contextmanager
def explaining_shortages() -> Iterator[None]:
    """Turn running out of memory or of temporary disk space, in any library, into a RunError."""
    try:
        yield
    except StagewiseError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise RunError(
                "This machine ran out of memory. Free some, raise its limit or split the input. "
                "Finished work is kept, and the same command resumes."
            ) from None
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        if is_full or getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise CannotWrite(
                f"The disk for temporary files is full ({error}). Free some space or set TMPDIR, "
                f"and the same command resumes."
            ) from None
        raise


def first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)
