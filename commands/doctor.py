"""`doctor`: what this machine can do."""

import platform
from importlib.metadata import PackageNotFoundError, version

from ..models.local import gpus
from ..sandbox.pool import LocalSandbox
from ..schemas.errors import RunError
from ..schemas.grading import Limits
from ..schemas.results import Diagnosis


def run() -> Diagnosis:
    versions = {"python": platform.python_version()}
    versions |= {name: _version(name) for name in ("stagewise", "ray", "torch", "transformers", "vllm")}
    gpu_problem = gpus.driver_problem() or gpus.torch_problem()
    gpu_advice = gpus.advice(gpu_problem) if gpu_problem else None
    devices = gpus.listed()
    try:
        with LocalSandbox(Limits(), workers=1) as sandbox:
            return Diagnosis(sandbox.layers, sandbox.isolation.refused, None, devices, versions, gpu_advice)
    except RunError as error:
        return Diagnosis((), {}, str(error), devices, versions, gpu_advice)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
