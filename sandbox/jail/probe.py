"""Checks from inside the jail that the isolation holds."""

import _socket
import os
from collections.abc import Callable


def breaches(outside: str) -> bytes:
    """Name what a sample must not be able to do but can. `outside` is a file that the host made."""
    attempts: dict[str, Callable[[], object]] = {
        "read a file outside": lambda: os.open(outside, os.O_RDONLY),
        "write a file outside": lambda: os.open(outside, os.O_WRONLY),
        "open a socket": lambda: _socket.socket(_socket.AF_UNIX),
        "signal its parent": lambda: os.kill(os.getppid(), 0),
        "start a process": lambda: os.fork() or os._exit(0),
    }
    return ", ".join(name for name, attempt in attempts.items() if _works(attempt)).encode()


def _works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True
