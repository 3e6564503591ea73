"""The commands as Python functions. Each imports its machinery only when it is called."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from pydantic import ValidationError

from .schemas.errors import InputError
from .schemas.results import Diagnosis, Result
from .schemas.settings import CodeSettings, ExecuteSettings

Arguments = ParamSpec("Arguments")
Settings = TypeVar("Settings")


def _takes(
    kind: Callable[Arguments, Settings],
) -> Callable[[Callable[[Settings], Result]], Callable[Arguments, Result]]:
    """Give a function the fields of a settings class as its parameters, checked before it runs."""

    def decorate(run: Callable[[Settings], Result]) -> Callable[Arguments, Result]:
        @wraps(run)
        def command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                settings = kind(*args, **kwargs)
            except ValidationError as error:
                raise InputError("; ".join(map(_complaint, error.errors()))) from None
            return run(settings)

        vars(command)["__signature__"] = inspect.signature(kind).replace(return_annotation=Result)
        return command

    return decorate


def _complaint(error: Any) -> str:
    cause = str(error["msg"]).removeprefix("Value error, ")
    return f"{error['loc'][0]} = {error['input']!r:.80}: {cause}" if error["loc"] else cause


@_takes(CodeSettings)
def code(settings: CodeSettings) -> Result:
    """Sample completions from a model, test them in sandboxes, and report pass@k."""
    from .cluster.code import run

    return run(settings)


@_takes(ExecuteSettings)
def execute(settings: ExecuteSettings) -> Result:
    """Test samples that were made elsewhere, and report pass@k."""
    from .cluster.execute import run

    return run(settings)


def doctor() -> Diagnosis:
    """Check the sandbox's isolation, the GPUs and the installed versions."""
    from .cluster.doctor import run

    return run()
