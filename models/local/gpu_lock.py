"""Replicas that share a GPU start one after another, since each measures the free memory as it starts."""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_POLL_SECONDS = 0.2


@contextmanager
def gpu_lock(on_wait: Callable[[], object]) -> Iterator[None]:
    """Hold the lock of the GPU that Ray gave this process. `on_wait` is called while another holds it."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace("/", "-")
    with Path(tempfile.gettempdir(), f"stagewise-{os.getuid()}-gpu-{gpu}.lock").open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                on_wait()
                time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a forked engine would keep a lock that is only closed
