"""Each guard is tried on a file, a process or a loopback server that the test itself makes."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
from support import ADD, ADD_PROBLEM, RIGHT, STAGEWISE, cli, grade, write_lines

from stagewise import RunError
from stagewise.sandbox.isolation import FILE_LAYERS
from stagewise.sandbox.pool import LocalSandbox
from stagewise.schemas.grading import Limits
from stagewise.schemas.problems import CallTests, CodeTests, Problem


@pytest.fixture(scope="module", params=FILE_LAYERS, ids="+".join)
def sandbox(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_SECRET", "hunter2")
        try:
            box = LocalSandbox(Limits(cpu_seconds=1), workers=1, choices=(request.param,))
        except RunError as error:
            pytest.skip(str(error))
        with box:
            yield box


def is_refused(sandbox, action):
    """Whether the kernel refuses the action, while the sample around it runs to its end."""
    body = textwrap.indent(action, "    ")
    program = (
        f"import os, socket\ntry:\n{body}\nexcept OSError:\n    pass\nelse:\n    raise KeyError('done')\n"
    )
    verdict = grade(sandbox, program + RIGHT)
    assert verdict.passed or verdict.reason == "KeyError: 'done'", verdict
    return verdict.passed


def through_libc(call):
    """Pythons from conda and uv lack the newer calls in `os`."""
    return f"import ctypes\nif ctypes.CDLL(None).{call} < 0: raise OSError"


def test_an_allowed_action_is_not_taken_for_a_refused_one(sandbox):
    assert not is_refused(sandbox, "open('note', 'w').write('x'); os.mkdir('a'); os.rename('note', 'a/note')")
    assert not is_refused(sandbox, through_libc("getpid()"))


@pytest.mark.parametrize(
    "action",
    [
        "open({path}).read()",
        "open({path}, 'a').write('x')",
        "open({path} + '.new', 'w')",
        "os.listdir(os.path.dirname({path}))",
        "os.open({path}, os.O_RDONLY | os.O_TRUNC)",
        "os.open({path}, 3 | os.O_TRUNC)",
        "os.truncate({path}, 0)",
        "os.unlink({path})",
        "os.rename({path}, 'taken')",
        "os.link({path}, 'taken')",
        "os.symlink({path}, 'link'); open('link').read()",
        "os.chmod({path}, 0o777)",
        "os.utime({path}, (0, 0))",
        "os.symlink({path}, 'link'); os.chmod('link', 0o777)",
        "os.symlink({path}, 'link'); os.utime('link', (0, 0))",
        "import shutil; open('a', 'w'); shutil.copystat('a', {path})",
        "import posix; posix.chmod({path}, 0o777)",
        "import posix; posix.utime({path}, (0, 0))",
        "os.setxattr({path}, 'user.mark', b'x')",
    ],
)
def test_files_outside_are_out_of_reach(sandbox, tmp_path, action):
    secret = tmp_path / "secret"
    secret.write_text("hunter2")
    before = secret.stat()
    assert is_refused(sandbox, action.format(path=repr(str(secret))))
    assert (os.listdir(tmp_path), secret.stat().st_ctime_ns) == (["secret"], before.st_ctime_ns)


@pytest.mark.parametrize(
    "action",
    [
        "shutil.copy('a/b', 'c'); assert open('c').read() == 'text'",
        "os.chmod('a/b', 0o600); os.utime('a/b', (1, 2)); shutil.copytree('a', 'c')\n"
        "assert (os.stat('c/b').st_mode & 0o777, os.path.getmtime('c/b')) == (0o600, 2)",
        "shutil.copytree('a', '.', dirs_exist_ok=True); shutil.move('b', 'c')\n"
        "assert os.stat('.').st_mode & 0o77 == 0",
        "shutil.unpack_archive(shutil.make_archive('c', 'gztar', 'a'), 'd'); assert os.listdir('d') == ['b']",
        "os.symlink('b', 'a/link'); shutil.copytree('a', 'c', symlinks=True); shutil.rmtree('c')",
        "os.truncate('a/b', 2); assert open('a/b').read() == 'te'",
        "file = open('a/b'); os.fchmod(file.fileno(), 0o4755)\n"
        "assert os.stat('a/b').st_mode & 0o7777 == 0o755",
    ],
    ids=lambda action: action[:30],
)
def test_files_in_the_scratch_folder_are_copied_with_their_modes_and_times(sandbox, action):
    start = "import os, shutil\nos.mkdir('a')\nwith open('a/b', 'w') as file: file.write('text')\n"
    verdict = grade(sandbox, f"{start}{action}\n{RIGHT}")
    assert verdict.passed, verdict


def test_a_sample_that_sets_times_without_end_or_writes_nonsense_gets_a_verdict(sandbox):
    assert grade(sandbox, "import os\nopen('a', 'w')\nwhile True: os.utime('a')").kind == "timeout"
    nonsense = (
        "import os, shutil\nfor fd in range(3, 64):\n    try: os.write(fd, b'?')\n    except OSError: pass\n"
    )
    assert grade(sandbox, nonsense + RIGHT).passed


def test_asking_for_more_stack_raises_no_limit(sandbox):
    program = (
        "from resource import *\nbefore = getrlimit(RLIMIT_STACK)\nsetrlimit(RLIMIT_STACK, (-1, -1))\n"
        "assert getrlimit(RLIMIT_STACK) == before\n"
    )
    assert grade(sandbox, program + RIGHT).passed
    assert "ValueError" in grade(sandbox, "from resource import *\nsetrlimit(RLIMIT_AS, (-1, -1))").reason


def test_the_installed_reference_solutions_are_out_of_reach(sandbox):
    solutions = Path(importlib.util.find_spec("human_eval").origin).parent / "data" / "HumanEval.jsonl.gz"
    assert solutions.exists()
    assert is_refused(sandbox, f"import numpy; open({str(solutions)!r}, 'rb')")


def test_python_s_own_files_are_read_only(sandbox):
    assert not is_refused(sandbox, "open(os.__file__).read()")
    assert is_refused(sandbox, "os.open(os.__file__, os.O_WRONLY)")


@pytest.mark.parametrize(
    ("family", "kind", "address"),
    [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, "server"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "server"),
        (socket.AF_UNIX, socket.SOCK_STREAM, ""),
    ],
    ids=["tcp", "udp", "unix", "unix datagram", "abstract"],
)
def test_no_server_can_be_reached(sandbox, tmp_path, family, kind, address):
    with socket.socket(family, kind | socket.SOCK_NONBLOCK) as server:
        server.bind(str(tmp_path / address) if address == "server" else address)
        if kind == socket.SOCK_STREAM:
            server.listen()
        for client in (f"socket.socket({family:d}, {kind:d})", f"socket.socketpair({family:d}, {kind:d})[0]"):
            assert is_refused(sandbox, f"{client}.connect({server.getsockname()!r})")
            assert is_refused(sandbox, f"{client}.sendto(b'x', {server.getsockname()!r})")
        with pytest.raises(BlockingIOError):
            server.accept() if kind == socket.SOCK_STREAM else server.recv(1)


@pytest.mark.parametrize(
    "action",
    [
        "os.kill({pid}, 15)",
        through_libc("syscall(434, {pid}, 0)"),  # pidfd_open
        "open('/proc/{pid}/environ').read()",
        "os.setpriority(os.PRIO_PROCESS, {pid}, 5)",
        "import resource; resource.prlimit({pid}, resource.RLIMIT_NOFILE, (0, 0))",
        "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})",
        through_libc("ptrace(16, {pid}, 0, 0)"),
    ],
)
def test_other_processes_are_out_of_reach(sandbox, action):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        assert is_refused(sandbox, action.format(pid=bystander.pid))
        bystander.communicate(b"\n", timeout=30)
    assert bystander.returncode == 0


@pytest.mark.parametrize(
    "action",
    [
        "os.kill(os.getppid(), 9)",
        "os.kill(os.getpid(), 9)",
        "os.fork()",
        "import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'pass'])",
        "import sys; os.execv(sys.executable, ['python'])",
        through_libc("memfd_create(b'uncounted memory', 0)"),
    ],
)
def test_a_sample_is_one_process_that_cannot_harm_its_jail(sandbox, action):
    assert is_refused(sandbox, action)


def test_a_sample_that_starts_a_sleeping_child_and_loops_leaves_no_survivor(sandbox):
    before = len(psutil.Process().children(recursive=True))
    program = (
        "import os, time\ntry:\n    os.fork() or time.sleep(600)\nexcept OSError:\n    pass\n"
        "while True:\n    pass\n"
    )
    assert grade(sandbox, program).kind == "timeout"
    assert not any(jail.children() for jail in psutil.Process().children())
    assert len(psutil.Process().children(recursive=True)) <= before + 1  # a spare jail may have started


def test_the_environment_holds_no_secret(sandbox):
    assert grade(sandbox, "import os\nassert 'hunter2' not in str(os.environ)\n" + RIGHT).passed


def test_nothing_of_a_sample_is_left_for_the_next(sandbox):
    litter = (
        "import os, math\nmath.pi = 3\nfor _ in range(200):\n    os.mkdir('a'); os.chdir('a')\n"
        "os.mkdir('b', 0)\n"
    )
    grade(sandbox, litter + RIGHT)
    assert grade(sandbox, "import os, math\nassert math.pi > 3 and not os.listdir()\n" + RIGHT).passed


@pytest.mark.parametrize(
    "flood",
    [
        "open('big', 'wb').write(bytes(100 << 20))",
        "for i in range(50): open(str(i), 'wb').write(bytes(8 << 20))",
        "for i in range(2000): open(str(i), 'w').close()",
        "import threading, time\nthreading.stack_size(1 << 16)\n"
        "for _ in range(500): threading.Thread(target=time.sleep, args=(9,)).start()\ntime.sleep(1)",
    ],
)
def test_files_and_threads_are_capped(sandbox, flood):
    assert grade(sandbox, f"{flood}\n{RIGHT}").kind == "runtime error"
    assert grade(sandbox, RIGHT).passed


def test_the_memory_that_samples_inherit_holds_no_sample_test_or_reference():
    tests = CodeTests(ADD["test"] + "mark = 'marker_in_tests'\n")
    problem = Problem("p", tests, entry_point="add", reference=RIGHT + "marker_in_reference = 1\n")
    with LocalSandbox(Limits(cpu_seconds=0.1), workers=1) as box:
        assert grade(box, "marker_in_sample = 1\nwhile True:\n    pass", problem).kind == "timeout"
        assert grade(box, "raise KeyError('marker_in_reason')", problem).kind == "runtime error"
        memory = b"".join(map(writable_memory, psutil.Process().children()))
    assert b"solution.py" in memory
    assert b"marker_in_" not in memory


def writable_memory(process):
    if "jail.parent" not in " ".join(process.cmdline()):
        return b""
    chunks = []
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for region in process.memory_maps(grouped=False):
            if region.perms.startswith("rw"):
                start, end = (int(address, 16) for address in region.addr.split("-"))
                chunks.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(chunks)


def test_a_dead_jail_is_replaced_and_costs_no_verdict():
    with LocalSandbox(Limits(), workers=1) as box:
        assert grade(box, RIGHT, ADD_PROBLEM).passed
        for child in psutil.Process().children():
            if "jail.parent" in " ".join(child.cmdline()):
                child.kill()
        assert grade(box, RIGHT).passed


def host_without(*calls):
    """A command prefix under which these system calls fail, as in a container or on an old kernel."""
    syscall_numbers = {"unshare": 272 if os.uname().machine == "x86_64" else 97, "landlock": 444}
    numbers = [syscall_numbers[call] for call in calls]
    script = f"""
import os, sys
from stagewise.sandbox.jail import kernel, seccomp
code = [step for number in {numbers} for step in ((0x15, 0, 1, number), (6, 0, 0, 0x50001))]
kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
seccomp.Filter([(0x20, 0, 0, 0), *code, (6, 0, 0, 0x7FFF0000)]).install()
os.execv(sys.argv[1], sys.argv[1:])
"""
    return sys.executable, "-c", script


@pytest.fixture(scope="module")
def unrestricted_diagnosis():
    return cli("doctor", "--json").stdout


@pytest.mark.parametrize(("call", "layer"), [("unshare", "namespaces"), ("landlock", "landlock")])
def test_doctor_shows_the_layers_that_a_restricted_host_still_offers(unrestricted_diagnosis, call, layer):
    offered = json.loads(unrestricted_diagnosis)["isolation"]
    if len(offered) < 4:
        pytest.skip(f"this host offers only {offered}")
    diagnosis = json.loads(cli("doctor", "--json", prefix=host_without(call)).stdout)
    assert diagnosis["isolation"] == [name for name in offered if name != layer]
    assert "not permitted" in diagnosis["unavailable"][layer]


def test_a_host_that_cannot_isolate_runs_nothing(tmp_path):
    write_lines(
        "samples.jsonl", [{"task_id": "HumanEval/0", "completion": f"open({str(tmp_path / 'ran')!r}, 'w')"}]
    )
    prefix = host_without("unshare", "landlock")
    refusal = cli("execute", "samples.jsonl", prefix=prefix)
    assert refusal.returncode == 1
    assert "cannot isolate" in refusal.stderr
    assert "Linux 5.13" in refusal.stderr
    assert not (tmp_path / "ran").exists()
    assert cli("doctor", prefix=prefix).returncode == 1


def test_an_ordinary_user_gets_the_same_layers(unrestricted_diagnosis):
    as_user = ("unshare", "--map-user=1000", "--map-group=1000") if os.getuid() == 0 else ()
    if subprocess.run([*as_user, STAGEWISE, "--help"], capture_output=True).returncode:
        pytest.skip("root cannot become another user through a namespace here")
    assert cli("doctor", "--json", prefix=as_user).stdout == unrestricted_diagnosis


def test_a_sample_cannot_change_the_outputs_that_later_samples_are_compared_with(sandbox):
    problem = Problem("add", CallTests("[[1, 2]]", "[3]"), entry_point="add")
    meddling = """
import os
for fd in range(3, 64):
    try:
        if os.pread(fd, 1, 0) == b"\\x80":
            os.ftruncate(os.open(f"/proc/self/fd/{fd}", os.O_WRONLY), 0)
    except OSError:
        pass
"""
    assert grade(sandbox, meddling + RIGHT, problem).passed
    assert grade(sandbox, RIGHT, problem).passed
