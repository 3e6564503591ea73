"""Finds the strongest isolation that this host offers, and proves that it holds."""

import os
import sys
import tempfile
from dataclasses import dataclass

from ..schemas.errors import RunError
from .jail.seccomp import MACHINES
from .jail_process import JailFault, JailProcess, Job

# seccomp and rlimits are always on. At least one of these must confine files.
FILE_LAYERS = (("namespaces", "landlock"), ("landlock",), ("namespaces",))
_PROBE_SECONDS = 10
_PROBE_BYTES = 1 << 30
_FIX = (
    "It needs seccomp, and either Landlock (Linux 5.13 or later with `landlock` in the lsm= boot list; "
    "Docker 23 or later) or unprivileged user namespaces (sysctl user.max_user_namespaces above 0)."
)


@dataclass(frozen=True)
class Isolation:
    file_layers: tuple[str, ...]
    refused: dict[str, str]  # the host's reason for each layer that is missing

    @property
    def layers(self) -> tuple[str, ...]:
        return ("seccomp", "rlimits", *self.file_layers)


def establish(choices: tuple[tuple[str, ...], ...] = FILE_LAYERS) -> tuple[Isolation, JailProcess]:
    """Return the first choice that holds, with the jail in which it was probed."""
    if sys.platform != "linux" or os.uname().machine not in MACHINES:
        raise RunError(
            "Model-written code runs only on Linux, on x86-64 or arm64. Use a Linux container or VM."
        )
    causes: dict[tuple[str, ...], str] = {}
    for layers in choices:
        try:
            jail = _start_and_probe(layers)
        except (JailFault, OSError) as fault:
            causes[layers] = str(fault)
        else:
            refused = {name: cause for tried, cause in causes.items() for name in tried if name not in layers}
            return Isolation(layers, refused), jail
    summary = "; ".join(f"with {layers[0]}: {cause}" for layers, cause in causes.items() if len(layers) == 1)
    raise RunError(f"This host cannot isolate model-written code, so none was run ({summary}). {_FIX}")


def _start_and_probe(layers: tuple[str, ...]) -> JailProcess:
    jail = JailProcess(layers)
    try:
        with tempfile.NamedTemporaryFile(prefix="stagewise-") as outside:
            outcome = jail.run(Job("probe", (outside.name,), _PROBE_SECONDS, _PROBE_BYTES))
        if outcome.kind != "passed" or outcome.value:
            raise JailFault(outcome.reason or f"a sample could {outcome.value.decode()}")
    except BaseException:
        jail.close()
        raise
    return jail
