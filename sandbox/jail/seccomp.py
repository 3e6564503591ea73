"""Two seccomp filters: a list of allowed calls for the parent, and a short stricter one for each sample."""

import ctypes
import errno
import os
import resource
import struct

from . import kernel
from .syscalls import GUARDED, HARMLESS

Instruction = tuple[int, int, int, int]
# (32-bit word of the arguments, mask, values, whether the masked word must be among the values)
Condition = tuple[int, int, tuple[int, ...], bool]
# For each call, alternatives; each alternative is conditions that must all hold.
Rules = dict[str, list[list[Condition]]]

MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column in syscalls.py, audit number

# Classic BPF. An instruction is an opcode, two jump distances (if true, if false) and an operand.
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_INSTRUCTION_BYTES = 8
_OPERAND_OFFSET = 4
# Offsets in struct seccomp_data.
_NUMBER_OFFSET = 0
_ARCHITECTURE_OFFSET = 4
_ARGUMENTS_OFFSET = 16
_MODE_FILTER = 2
_SIGKILL = 9

_ALLOW: Instruction = (_RETURN, 0, 0, 0x7FFF0000)
_REFUSE: Instruction = (_RETURN, 0, 0, 0x00050000 | errno.EPERM)
_UNKNOWN: Instruction = (_RETURN, 0, 0, 0x00050000 | errno.ENOSYS)
_FAKE_SUCCESS: Instruction = (_RETURN, 0, 0, 0x00050000)  # does nothing, and reports success
_CLONE3 = 435  # libc falls back from this and newer calls only if they seem not to exist
_CLONE_THREAD = 0x10000
_CLONE_NAMESPACES = 0x7E020000
_PID_PLACEHOLDER = 0x7FFFFFF0  # stands in until the sample has a pid
_ALL = 0xFFFFFFFF


def _among(argument: int, *values: int, mask: int = _ALL) -> Condition:
    return 2 * argument, mask, values, True


def _none_of(argument: int, *values: int, mask: int = _ALL) -> Condition:
    return 2 * argument, mask, values, False


def _is_null(argument: int) -> list[Condition]:
    return [_among(argument, 0), (2 * argument + 1, _ALL, (0,), True)]


def _truncates_only_to_write(flags: int) -> list[list[Condition]]:
    # Older Landlock lets a file be emptied by one who may only read it.
    return [[_none_of(flags, os.O_TRUNC, os.O_TRUNC | 3, mask=os.O_TRUNC | 3)]]


_PARENT: Rules = {
    **{name: [[]] for name in (*HARMLESS, "kill", "tgkill", "prctl")},
    "open": _truncates_only_to_write(1),
    "openat": _truncates_only_to_write(2),
    # Duplicate, flags and locks; not F_SETOWN or F_SETLEASE, which reach other processes.
    "fcntl": [[_among(1, 0, 1, 2, 3, 4, 5, 6, 7, 1030)]],
    # Terminal queries, FIONREAD, FIONBIO and close-on-exec.
    "ioctl": [[_among(1, 0x5401, 0x802C542A, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)]],
    # A Unix stream pair only: a datagram pair can send to any socket that has a path.
    "socketpair": [[_among(0, 1), _among(1, 1, mask=0xF)]],
    # A sample that sets a CPU limit would die of SIGKILL, which has to mean a fault of the host.
    "prlimit64": [
        [_among(0, 0), _none_of(1, resource.RLIMIT_CPU)],
        [_among(0, 0), *_is_null(2)],
    ],
    "clone": [[_among(0, 0, mask=_CLONE_NAMESPACES)]],
}
_SAMPLE: Rules = {
    "clone": [[_among(0, _CLONE_THREAD, mask=_CLONE_THREAD)]],
    "kill": [[_among(0, _PID_PLACEHOLDER), _none_of(1, _SIGKILL)]],
    "tgkill": [[_among(0, _PID_PLACEHOLDER), _none_of(2, _SIGKILL)]],
    "prctl": [],
}


def _act_if(conditions: list[Condition], action: Instruction = _ALLOW) -> list[Instruction]:
    """Return code that takes the action if all conditions hold, and otherwise runs off its end."""
    code = [action]
    for word, mask, values, among in reversed(conditions):
        tests: list[Instruction] = []
        for value in values:  # built backwards, so every jump's distance is known
            holds, fails = len(tests), len(tests) + len(code)
            on_match, on_last_miss = (holds, fails) if among else (fails, holds)
            tests.insert(0, (_IF_EQUAL, on_match, 0 if tests else on_last_miss, value))
        masking = [] if mask == _ALL else [(_AND, 0, 0, mask)]
        code = [(_LOAD, 0, 0, _ARGUMENTS_OFFSET + 4 * word), *masking, *tests, *code]
    return code


def _dispatch(rules: Rules, machine: str) -> list[Instruction]:
    code: list[Instruction] = [(_LOAD, 0, 0, _NUMBER_OFFSET)]
    numbers = HARMLESS | GUARDED
    for name, alternatives in rules.items():
        number = numbers[name][MACHINES[machine][0]]
        if number is not None:
            body = [step for conditions in alternatives for step in _act_if(conditions)]
            if alternatives != [[]]:  # else the call is always allowed
                body.append(_REFUSE)
            code += [(_IF_EQUAL, 0, len(body), number), *body]
    return code


def _ignore_stack_limits(machine: str) -> list[Instruction]:
    """Contest programs begin by raising theirs, often to infinity. The jail's is already high, and stays."""
    sets_stack = [_among(0, 0), _among(1, resource.RLIMIT_STACK), *_is_null(3)]
    body = _act_if(sets_stack, _FAKE_SUCCESS)
    number = GUARDED["prlimit64"][MACHINES[machine][0]] or 0
    return [(_LOAD, 0, 0, _NUMBER_OFFSET), (_IF_EQUAL, 0, len(body), number), *body]


class Filter:
    def __init__(self, code: list[Instruction]) -> None:
        self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in code))
        self._header = ctypes.create_string_buffer(struct.pack("HP", len(code), ctypes.addressof(self._code)))
        self._pid_offsets = [
            _INSTRUCTION_BYTES * index + _OPERAND_OFFSET
            for index, step in enumerate(code)
            if step[3] == _PID_PLACEHOLDER
        ]
        self._install = kernel.prepared_prctl(
            kernel.PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(self._header)
        )

    def install(self) -> None:
        for offset in self._pid_offsets:
            struct.pack_into("I", self._code, offset, os.getpid())
        if self._install():
            raise OSError(ctypes.get_errno(), "seccomp refused the filter")


def parent_filter(machine: str) -> Filter:
    native_only = [(_LOAD, 0, 0, _ARCHITECTURE_OFFSET), (_IF_EQUAL, 1, 0, MACHINES[machine][1]), _UNKNOWN]
    others = [(_IF_AT_LEAST, 0, 1, _CLONE3), _UNKNOWN, _REFUSE]
    return Filter([*native_only, *_ignore_stack_limits(machine), *_dispatch(_PARENT, machine), *others])


def sample_filter(machine: str) -> Filter:
    """On top of the parent's: one process, which signals only itself."""
    return Filter([*_dispatch(_SAMPLE, machine), _ALLOW])
