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
    cause = gpus.driver_problem() or gpus.torch_problem()
    machine = gpus.listed(), versions, gpus.advice(cause) if cause else None
    try:
        with LocalSandbox(Limits(), workers=1) as sandbox:
            return Diagnosis(sandbox.layers, sandbox.isolation.refused, None, *machine)
    except RunError as error:
        return Diagnosis((), {}, str(error), *machine)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"
