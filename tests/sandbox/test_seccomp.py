"""The filters of both architectures, checked without running on either."""

import errno
import re
import struct
from pathlib import Path

import pytest

from stagewise.sandbox.jail import seccomp
from stagewise.sandbox.jail.syscalls import GUARDED, HARMLESS

HEADERS = {
    "x86_64": "/usr/include/x86_64-linux-gnu/asm/unistd_64.h",
    "aarch64": "/usr/include/asm-generic/unistd.h",
}
ALLOW = 0x7FFF0000
LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06


@pytest.fixture(params=seccomp.MACHINES)
def machine(request):
    return request.param


@pytest.fixture
def numbers(machine):
    if not Path(HEADERS[machine]).exists():
        pytest.skip(f"the kernel header {HEADERS[machine]} is not installed")
    defines = re.findall(r"#define __NR(3264)?_(\w+) (\d+)", Path(HEADERS[machine]).read_text())
    return {"newfstatat" if name == "fstatat" else name: int(number) for _, name, number in defines}


def decide(program, architecture, number, *arguments):
    """Run classic BPF as the kernel does, and return ALLOW or an errno."""
    data = struct.pack("<IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    code = list(struct.iter_unpack("HBBI", program._code.raw[:-1]))
    counter = 0
    register = 0
    while True:
        operation, if_true, if_false, constant = code[counter]
        counter += 1
        if operation == RETURN:
            return constant if constant == ALLOW else constant & 0xFFFF
        if operation == LOAD:
            register = struct.unpack_from("<I", data, constant)[0]
        elif operation == AND:
            register &= constant
        else:
            holds = {IF_EQUAL: register == constant, IF_AT_LEAST: register >= constant}[operation]
            counter += if_true if holds else if_false


def test_the_numbers_are_the_kernel_s(machine, numbers):
    ours = {name: pair[seccomp.MACHINES[machine][0]] for name, pair in (HARMLESS | GUARDED).items()}
    assert ours == {name: numbers.get(name) for name in ours}


def test_only_listed_calls_are_allowed(machine, numbers):
    program, architecture = seccomp.parent_filter(machine), seccomp.MACHINES[machine][1]
    allowed = {name for name, number in numbers.items() if decide(program, architecture, number) == ALLOW}
    assert HARMLESS.keys() & numbers.keys() <= allowed <= {*HARMLESS, *GUARDED}
    assert decide(program, architecture, numbers["clone3"]) == errno.ENOSYS
    assert decide(program, 0x40000003, numbers["read"]) == errno.ENOSYS  # another architecture's numbering
    assert decide(program, architecture, 0x40000000 | numbers["read"]) == errno.ENOSYS  # x32


def test_arguments_decide_the_guarded_calls(machine, numbers):
    architecture = seccomp.MACHINES[machine][1]

    def allowed(name, *arguments):
        filters = seccomp.parent_filter(machine), seccomp.sample_filter(machine)
        return all(decide(program, architecture, numbers[name], *arguments) == ALLOW for program in filters)

    assert allowed("clone", 0x3D0F00)  # a thread
    assert not allowed("clone", 17)  # a process
    assert not allowed("clone", 0x3D0F00 | 0x10000000)  # a new user namespace
    assert allowed("openat", 0, 0, 0o1101)
    assert not allowed("openat", 0, 0, 0o1000)
    assert allowed("prlimit64", 0, 0, 0)  # reading the CPU limit
    assert not allowed("prlimit64", 0, 0, 1 << 32)
    assert not allowed("prlimit64", 1, 7, 0)
    assert not allowed("kill", 0, 15)
    assert not allowed("prctl", 1, 0)
