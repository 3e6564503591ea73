"""Sends the driver's Stagewise to the nodes as a runtime environment. They need only its dependencies."""

import shutil
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import ray
from ray._private.runtime_env.py_modules import upload_py_modules_if_needed

_SUBPACKAGES = (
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
_REUPLOAD_SECONDS = 120  # Ray deletes an upload that nothing has used for ten minutes


class _Upload(NamedTuple):
    job: object
    time: float
    uris: list[str]


embedded = False  # whether this process started Ray, so that its workers import the same files
_last_upload = _Upload(job=None, time=0.0, uris=[])


def runtime_env_options() -> dict[str, Any]:
    """Return the Ray options that let an actor or a task import Stagewise."""
    global _last_upload
    if embedded:
        return {}
    context = ray.get_runtime_context()
    job = (context.get_node_id(), context.get_job_id())  # job ids alone repeat from cluster to cluster
    if _last_upload.job != job or time.monotonic() - _last_upload.time > _REUPLOAD_SECONDS:
        with TemporaryDirectory() as scratch:
            runtime_env = upload_py_modules_if_needed({"py_modules": [copy_package(scratch)]}, False, scratch)
        _last_upload = _Upload(job, time.monotonic(), runtime_env["py_modules"])
    return {"runtime_env": {"py_modules": _last_upload.uris}}


def copy_package(folder: str) -> str:
    """Copy Stagewise into the folder, laid out as in a wheel, and return the path of the copy.

    In a checkout the subpackages are not inside the top package, so they are copied one by one.
    """
    package = Path(folder, "stagewise")
    top_level = import_module("stagewise").__path__[0]
    shutil.copytree(top_level, package, ignore=shutil.ignore_patterns("__pycache__", *_SUBPACKAGES))
    for name in _SUBPACKAGES:
        source = import_module(f"stagewise.{name}").__path__[0]
        shutil.copytree(source, package / name, ignore=shutil.ignore_patterns("__pycache__"))
    return str(package)
