"""How the command ends when it is stopped, or runs out of memory."""

import signal
import subprocess
import sys

import pytest
from support import write_lines

PAIRS = [{"prediction": "a b c d", "reference": "a b c e"}]


def run_main(preparation, *arguments):
    script = f"import sys\n{preparation}\nfrom stagewise.cli.main import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "pydantic", "numpy._core._multiarray_umath", "pyarrow"])
def test_a_stop_during_start_up_prints_no_traceback(module, number):
    preparation = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def interrupt(event, arguments):\n"
        f"    if event == 'import' and arguments[0] == {module!r}: signal.raise_signal({number:d})\n"
        "sys.addaudithook(interrupt)"
    )
    done = run_main(preparation, "similarity", write_lines("pairs.jsonl", PAIRS), "--out", "run")
    assert (done.returncode, done.stderr) == (
        130,
        "Stopped. Finished work is kept, and the same command resumes.\n",
    )


@pytest.mark.parametrize("shape", ["one long line", "many pairs"])
def test_running_out_of_memory_is_a_clear_error(shape):
    text = " ".join(map(str, range(3_000_000 if shape == "one long line" else 100_000)))
    rows = [{"prediction": text, "reference": "a"}] * (2 if shape == "one long line" else 100)
    preparation = (
        "import psutil, resource, stagewise.cli.commands, stagewise.commands.similarity\n"
        "resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (30 << 20),) * 2)"
    )
    done = run_main(preparation, "similarity", write_lines("pairs.jsonl", rows))
    assert done.returncode == 1 and done.stderr.startswith("Error: This machine ran out of memory.")
    assert done.stderr.count("\n") == 1
