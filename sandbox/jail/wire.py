"""What the jail and its keeper agree on.

A job is a file: room for the child's pid, then a marshalled tuple. The child answers in a second file, in
frames that each start with the job's random token, so that a sample's stray writes are not taken for one.
"""

import struct

READY = b"ready"
PID = struct.Struct("i")
ENDING = struct.Struct("id")  # wait status, CPU seconds

# The byte after a frame's token.
STARTED, BASE_PASSED, VALUE, FAILURE = b"s", b"b", b"v", b"f"
NOT_STARTED = 113  # the exit status of a child that failed before its job

SCRATCH_BYTES = 32 << 20
OPEN_FILES = 64


class Failure(Exception):
    """A verdict other than `passed`: its kind and its reason."""
