"""Sends the driver's own copy of Stagewise to the nodes, so that they need only its dependencies."""

import shutil
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray._private.runtime_env.py_modules import upload_py_modules_if_needed

_PARTS = (
    "cli",
    "commands",
    "runner",
    "cluster",
    "models",
    "evaluators",
    "sandbox",
    "report",
    "storage",
    "schemas",
)
_FRESH_SECONDS = 120  # Ray keeps an upload that nothing uses for ten minutes

embedded = False  # the workers then import these very files
_uploaded: tuple[object, float, list[str]] = None, 0.0, []


def shipping() -> dict[str, Any]:
    """Return the options with which an actor or a task gets it."""
    global _uploaded
    if embedded:
        return {}
    context = ray.get_runtime_context()
    job = context.get_node_id(), context.get_job_id()  # every cluster numbers its jobs from one
    if _uploaded[0] != job or time.monotonic() - _uploaded[1] > _FRESH_SECONDS:
        with TemporaryDirectory() as scratch:
            found = upload_py_modules_if_needed({"py_modules": [copy_package(scratch)]}, False, scratch)
        _uploaded = job, time.monotonic(), found["py_modules"]
    return {"runtime_env": {"py_modules": _uploaded[2]}}


def copy_package(folder: str) -> str:
    """A checkout's folders lie apart, so they are put together as a wheel has them."""
    for part in ("", *_PARTS):
        source = import_module(f"stagewise.{part}".rstrip(".")).__path__[0]
        unwanted = shutil.ignore_patterns("__pycache__", *(() if part else _PARTS))
        shutil.copytree(source, Path(folder, "stagewise", part), ignore=unwanted)
    return str(Path(folder, "stagewise"))
