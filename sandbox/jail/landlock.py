"""Confine file access with Landlock."""

import os
import struct
from collections.abc import Iterator

from . import kernel

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_QUERY_VERSION = 1  # a flag of _CREATE_RULESET
_PATH_BENEATH = 1  # a type of rule

# Access rights, from linux/landlock.h.
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_REMOVE = 3 << 4  # of folders and of files
_MAKE_DIR = 1 << 7
_MAKE_FILE = 1 << 8
_MAKE_SYMLINK = 1 << 12
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_RIGHTS_IN_OLD_VERSIONS = {1: 13, 2: 14}  # how many of the bits the kernel knows
_RIGHTS_USED = 15
_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE
_SCRATCH = _FILE | _READ_DIR | _REFER | _REMOVE | _MAKE_DIR | _MAKE_FILE | _MAKE_SYMLINK


def confine(visible: list[str], hidden: list[str], scratch: str) -> None:
    """Allow reading `visible` except for what lies in `hidden`, and writing `scratch`."""
    version = kernel.call("syscall", _CREATE_RULESET, None, 0, _QUERY_VERSION, label="Landlock")
    handled = (1 << _RIGHTS_IN_OLD_VERSIONS.get(version, _RIGHTS_USED)) - 1
    ruleset = kernel.call("syscall", _CREATE_RULESET, struct.pack("Q", handled), 8, 0, label="Landlock")
    rules = [(scratch, _SCRATCH), (os.devnull, _FILE)]
    hidden_paths = [os.path.realpath(path) for path in hidden]
    for root in visible:
        rules += _read_rules(os.path.realpath(root), hidden_paths)
    for path, rights in rules:
        target = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & handled, target)
        kernel.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0, label=f"Landlock rule for {path}")
        os.close(target)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0, label="Landlock")
    os.close(ruleset)


def _read_rules(path: str, hidden: list[str]) -> Iterator[tuple[str, int]]:
    """Landlock can only grant, so a folder with a hidden part is granted entry by entry."""
    if path in hidden or os.path.islink(path):
        return
    if any(part.startswith(path + "/") for part in hidden):
        yield path, _READ_DIR
        for name in os.listdir(path):
            yield from _read_rules(f"{path}/{name}", hidden)
    elif os.path.isdir(path):
        yield path, _READ_FILE | _READ_DIR
    else:
        yield path, _READ_FILE
