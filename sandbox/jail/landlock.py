"""Confine file access with Landlock."""

import os
import struct
from collections.abc import Iterator

from . import kernel

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _READ_FILE, _READ_DIR, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 3, 1 << 13, 1 << 14
_REMOVE, _MAKE_DIR, _MAKE_FILE, _MAKE_SYMLINK = 3 << 4, 1 << 7, 1 << 8, 1 << 12
_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE
_SCRATCH = _FILE | _READ_DIR | _REFER | _REMOVE | _MAKE_DIR | _MAKE_FILE | _MAKE_SYMLINK


def confine(visible: list[str], hidden: list[str], scratch: str) -> None:
    """Allow reading `visible` except for what lies in `hidden`, and writing `scratch`."""
    version = kernel.call("syscall", _CREATE_RULESET, None, 0, 1, label="Landlock")
    handled = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    ruleset = kernel.call("syscall", _CREATE_RULESET, struct.pack("Q", handled), 8, 0, label="Landlock")
    rules = [(scratch, _SCRATCH), (os.devnull, _FILE)]
    covered = [os.path.realpath(path) for path in hidden]
    for root in visible:
        rules += _read_rules(os.path.realpath(root), covered)
    for path, rights in rules:
        target = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & handled, target)
        kernel.call("syscall", _ADD_RULE, ruleset, 1, rule, 0, label=f"Landlock rule for {path}")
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
    else:
        yield path, _READ_FILE | _READ_DIR if os.path.isdir(path) else _READ_FILE
