"""Stand-ins, inside a sample's process, for ordinary things that the jail lacks or forbids.

None weakens the isolation. Each costs time, so sandbox/needs.py asks for one only if the code may need it.

"""

import builtins
import importlib
import io
import os
from collections.abc import Callable
from functools import wraps
from typing import Any

from . import attributes, locks, summing
from .programs import FILE
from .protocol import FILE_ATTRIBUTES, LOCKS, PLAIN_SUM, SOURCE_FILE, STREAM_PATHS

_STREAMS = {
    path: fd
    for fd, name in enumerate(("stdin", "stdout", "stderr"))
    for path in (f"/dev/{name}", f"/dev/fd/{fd}", f"/proc/self/fd/{fd}")
}


def apply(names: tuple[str, ...], source: str, fds: list[int]) -> None:
    """Install these adaptations. That for file attributes pops its socket to the host off `fds`."""
    if PLAIN_SUM in names:
        summing.install()
    if SOURCE_FILE in names:
        with open(FILE, "w", errors="backslashreplace") as file:
            file.write(source)
    if STREAM_PATHS in names:
        _emulate_stream_paths()
    if LOCKS in names:
        vars(importlib.import_module("_multiprocessing"))["SemLock"] = locks.SemLock
    if FILE_ATTRIBUTES in names:
        attributes.install(fds.pop())


def _emulate_stream_paths() -> None:
    """/dev/stdin and its kin are links into /proc, which a jail does not have."""
    vars(builtins)["open"] = vars(io)["open"] = _redirected(io.open, _open_copy)
    vars(os)["open"] = _redirected(os.open, lambda fd, *_, **__: os.dup(fd))
    vars(os)["stat"] = _redirected(os.stat, lambda fd, **_: os.fstat(fd))


def _open_copy(fd: int, *arguments: Any, **options: Any) -> Any:
    return open(os.dup(fd), *arguments, **options)


def _redirected(for_paths: Callable[..., Any], for_streams: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(for_paths)
    def call(*arguments: Any, **options: Any) -> Any:
        is_path = arguments and isinstance(arguments[0], (str, bytes, os.PathLike))
        if is_path and (path := os.fsdecode(arguments[0])) in _STREAMS:
            return for_streams(_STREAMS[path], *arguments[1:], **options)
        return for_paths(*arguments, **options)

    return staticmethod(call)  # like the built-in, it gets no `self` when a class holds it
