"""The Python that samples inherit: what they can import, and seeded randomness."""

import ctypes
import importlib
import os
import random
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from .programs import FILE

# Most samples import some of these, and each one makes every fork a little slower.
_COMMON_MODULES = (
    "bisect",
    "collections",
    "copy",
    "functools",
    "heapq",
    "itertools",
    "math",
    "re",
    "string",
    "typing",
)
_FRESH_BYTES = 8192  # so many bytes of neighbouring blocks show that no gap is left
_MAX_FILLER_OBJECTS = 20_000


class _DeclaredPackages:
    """Finds the declared packages and no others, since their folders are not on sys.path."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._specs = {name: PathFinder.find_spec(name, [folder]) for name, folder in folders.items()}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return self._specs.get(name)


def set_up(folders: dict[str, str], preload: list[str]) -> None:
    """`folders` says where each importable package lies."""
    sys.dont_write_bytecode = True
    sys.argv = [FILE]
    site.setquit()
    _seed_entropy()
    sys.meta_path.append(_DeclaredPackages(folders))
    for name in (*_COMMON_MODULES, *preload):
        importlib.import_module(name)
    if "numpy" in folders:
        importlib.import_module("numpy.random").seed(0)
    random.seed(0)


def measure_stack() -> None:
    """Make Python read the stack limit again, or it stops recursion at the old one. This needs /proc."""
    api = ctypes.pythonapi
    api.PyThreadState_Get.restype = ctypes.c_void_p
    api._Py_InitializeRecursionLimits(ctypes.c_void_p(api.PyThreadState_Get()))


def fill_heap_gaps() -> list[bytes]:
    """Fill the allocator's free blocks, and return the fillers, which must be kept alive.

    A child's new objects then share a few fresh pages, and do not make it copy many of the parent's.

    """
    fillers = [b""]
    for size in range(48, 513, 16):  # of the allocator's blocks
        in_a_row = 0
        while in_a_row * size < _FRESH_BYTES and len(fillers) < _MAX_FILLER_OBJECTS:
            fillers.append(bytes(size - sys.getsizeof(b"")))
            in_a_row = in_a_row + 1 if id(fillers[-1]) - id(fillers[-2]) == size else 0
    return fillers


def _seed_entropy() -> None:
    """Make os.urandom and every generator that gets no seed draw on one fixed stream."""
    stream = random.Random(1)
    seed = random.Random.seed

    def seed_from_stream(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, stream.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed_from_stream  # type: ignore[method-assign]
    vars(random)["seed"] = vars(random)["_inst"].seed
    vars(random)["_urandom"] = vars(os)["urandom"] = stream.randbytes
