"""The messages between a jail and the host process outside it.

A job is a file: room for the child's pid, then a marshalled tuple. The child answers in a second file, in
frames that each start with the job's random token, so that a sample's stray writes are not taken for one.

"""

import struct
from typing import NamedTuple

READY = b"ready"
PID = struct.Struct("i")
EXIT_REPORT = struct.Struct("id")  # wait status, CPU seconds

# The byte after a frame's token.
STARTED = b"s"
BASE_PASSED = b"b"  # the original tests of HumanEval+ or MBPP+
VALUE = b"v"
FAILURE = b"f"

NOT_STARTED = 113  # the exit status of a child that failed before its job

# The names of the adaptations.
PLAIN_SUM = "sum"
SOURCE_FILE = "source"
STREAM_PATHS = "streams"
LOCKS = "locks"
FILE_ATTRIBUTES = "attributes"

# A file's device and inode, the change, and its mode or its two times. The answer is one byte: an errno.
ATTRIBUTE_REQUEST = struct.Struct("QQiqq")
SET_MODE, SET_TIMES = 0, 1

SCRATCH_BYTES = 32 << 20
OPEN_FILES = 64

NO_CHECK = "no check of the tests ran"  # a failure's whole reason
UNUSABLE = "the tests cannot be used: "  # starts the reason if the tests are at fault, and not the sample


class CompiledTests(NamedTuple):
    """Tests written as Python, compiled, and what their source shows."""

    suite: bytes
    uses_pytest: bool
    has_checks: bool
    infers_entry_point: bool  # they have a `check`, and the problem names no function for it
    needs_stub_run: bool  # their source does not show that they fail a function that returns None
    prompt_code: str  # for that run: the prompt, made to compile
    names: list[str]  # that they read and do not define


class Failure(Exception):
    """A verdict other than `passed`: its kind and its reason."""
