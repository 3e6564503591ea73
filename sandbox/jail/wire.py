"""What the jail and its keeper agree on.

A job is a file: room for the child's pid, then a marshalled tuple. The child answers in a second file, in
frames that each start with the job's random token, so that a sample's stray writes are not taken for one.
"""

import struct
from typing import NamedTuple

READY = b"ready"
PID = struct.Struct("i")
ENDING = struct.Struct("id")  # wait status, CPU seconds

# The byte after a frame's token.
STARTED, BASE_PASSED, VALUE, FAILURE = b"s", b"b", b"v", b"f"
NOT_STARTED = 113  # the exit status of a child that failed before its job

# The names of the adaptations.
PLAIN_SUM, SOURCE_FILE, STREAM_PATHS, LOCKS, FILE_ATTRIBUTES = (
    "sum",
    "source",
    "streams",
    "locks",
    "attributes",
)
# A file's device and inode, the change, and its mode or its two times. The answer is one byte: an errno.
ATTRIBUTE_REQUEST = struct.Struct("QQiqq")
SET_MODE, SET_TIMES = 0, 1

SCRATCH_BYTES = 32 << 20
OPEN_FILES = 64


# A failure's reason: the tests ended without a check. The start of one: they cannot judge any sample.
NO_CHECK, UNUSABLE = "no check of the tests ran", "the tests cannot be used: "


class Survey(NamedTuple):
    """Tests written as Python, compiled, and what their source shows."""

    suite: bytes
    uses_pytest: bool
    has_checks: bool
    infers_entry_point: bool  # they have a `check`, and the problem names no function for it
    needs_trial: bool  # only a run can show whether they work, and fail a function that returns None
    given_code: str  # for that run: the prompt, made to compile
    names: list[str]  # that they read and do not define


class Failure(Exception):
    """A verdict other than `passed`: its kind and its reason."""
