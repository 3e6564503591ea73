"""The floor for a fork-per-sample harness: no isolation, no reasons, no run folder. Prints the passes.

python bare_fork.py PROBLEMS SAMPLES
"""

import json
import os
import signal
import sys
import typing  # noqa: F401 - most prompts import it, so every child should inherit it
from multiprocessing import Pool


def passes(program: str) -> bool:
    pid = os.fork()
    if pid == 0:
        try:
            signal.alarm(3)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            exec(program, {})
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def main(problem_file: str, sample_file: str) -> None:
    with Pool(len(os.sched_getaffinity(0))) as pool, open(problem_file) as rows, open(sample_file) as samples:
        problems = {row["task_id"]: row for row in map(json.loads, rows)}
        programs = (
            "{prompt}{completion}\n{test}\ncheck({entry_point})".format_map(problems[row["task_id"]] | row)
            for row in map(json.loads, samples)
        )
        print(sum(pool.imap_unordered(passes, programs, 8)))


if __name__ == "__main__":
    main(*sys.argv[1:])
