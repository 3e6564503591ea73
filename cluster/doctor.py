"""`doctor`: what this machine can do."""

import platform
import shutil
import subprocess
from importlib.metadata import PackageNotFoundError, version

from ..sandbox.pool import LocalSandbox
from ..schemas.errors import RunError
from ..schemas.grading import Limits
from ..schemas.results import Diagnosis


def run() -> Diagnosis:
    versions = {"python": platform.python_version()}
    versions |= {name: _version(name) for name in ("stagewise", "ray", "torch", "transformers", "vllm")}
    try:
        with LocalSandbox(Limits(), workers=1) as sandbox:
            return Diagnosis(sandbox.layers, sandbox.isolation.refused, None, _gpus(), versions)
    except RunError as error:
        return Diagnosis((), {}, str(error), _gpus(), versions)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(
        ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"],
        capture_output=True,
        text=True,
    )
    return query.stdout.splitlines() if query.returncode == 0 else []
