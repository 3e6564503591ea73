"""`stagewise execute` against human-eval, evalplus and a bare fork loop: whole commands, on the same cores.

The peers come from an environment of their own: pip install human-eval==1.0.3 evalplus==0.3.1
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from common import DATA, STAGEWISE, Timing, confined, forking, read_lines, timed, write_lines

import stagewise

PROBLEMS, SAMPLES = DATA / "problems", DATA / "samples"
HUMANEVAL = PROBLEMS / "HumanEval.jsonl"
CORES = len(os.sched_getaffinity(0))
PLUS_SAMPLES = (
    "fasteval-gpt-4-0613",
    "fasteval-gpt-4-0613",
    "fasteval-wizardcoder-python-34b-v1.0",
    "codegen16b-n10",
)


def ours(samples: Path, *options: object, environment: dict[str, str] | None = None) -> Timing:
    with tempfile.TemporaryDirectory() as out:
        command = [STAGEWISE, "execute", samples, "--out", out, "--items", samples.with_suffix(".items")]
        return timed([*command, "--quiet", *options], environment)


def against_human_eval(name: str, samples: Path, peers: Path) -> None:
    folder = samples.parent
    seconds = ours(samples).seconds
    started = time.perf_counter()
    stagewise.execute(samples, out=tempfile.mkdtemp(dir=folder), quiet=True)
    through_api = time.perf_counter() - started
    command = [*forking(peers / "bin" / "evaluate_functional_correctness"), samples, "--n_workers"]
    peer = min(timed(confined([*command, count], folder)).seconds for count in (CORES, 2 * CORES))
    loop = [sys.executable, "-S", Path(__file__).resolve().with_name("bare_fork.py"), HUMANEVAL, samples]
    bare = timed(confined(loop, folder)).seconds
    pairs = zip(
        read_lines(samples.with_suffix(".items")), read_lines(Path(f"{samples}_results.jsonl")), strict=True
    )
    differing = sum(our["passed"] != their["passed"] for our, their in pairs)
    print(
        f"{name}: Stagewise {seconds:.2f} s (API {through_api:.2f} s), human-eval {peer:.2f} s, "
        f"{peer / seconds:.2f}x; bare loop {bare:.2f} s, {peer / bare:.2f}x; {differing} verdicts differ"
    )


def distinct_programs(count: int, folder: Path) -> Path:
    """Real samples that end and import only what is there, in turn over the problems, each made unique."""
    source = SAMPLES / "humaneval-codegen16b-n100.jsonl"
    rows = stagewise.execute(source, out=folder / "n100", quiet=True).to_arrow().to_pylist()
    rows = [row for row in rows if row["cpu_seconds"] < 0.5 and row["verdict"] != "timeout"]
    rows = sorted(
        (row for row in rows if "ModuleNotFound" not in row["reason"]), key=lambda row: row["sample"]
    )
    return write_lines(
        folder / f"distinct-{count}.jsonl",
        (
            {"task_id": row["task_id"], "completion": f"{row['completion']}\n# {number}\n"}
            for number, row in enumerate(islice(cycle(rows), count))
        ),
    )


def distinct(folder: Path, peers: Path) -> None:
    for count in (1640, 6560):
        against_human_eval(f"{count} distinct programs", distinct_programs(count, folder), peers)


def n10(folder: Path, peers: Path) -> None:
    samples = Path(shutil.copy(SAMPLES / "humaneval-codegen16b-n10.jsonl", folder))
    against_human_eval("CodeGen-16B, n=10", samples, peers)


def evalplus(folder: Path, peers: Path) -> None:
    """Both keep the references' outputs in a cache, which the first file finds empty."""
    problems = PROBLEMS / "HumanEvalPlus.jsonl.gz"
    prompts = {row["task_id"]: row["prompt"] for row in read_lines(problems)}
    environment = {"HUMANEVAL_OVERRIDE_PATH": str(problems), "XDG_CACHE_HOME": str(folder)}
    for number, name in enumerate(PLUS_SAMPLES):
        rows = read_lines(SAMPLES / f"humaneval-{name}.jsonl")
        samples = write_lines(
            folder / f"plus-{number}.jsonl",
            (
                {"task_id": row["task_id"], "solution": prompts[row["task_id"]] + row["completion"]}
                for row in rows
            ),
        )
        seconds = ours(samples, "--benchmark", problems, environment=environment).seconds
        command = [*forking(peers / "bin" / "evalplus.evaluate"), "humaneval", "--samples", samples]
        peer = timed(confined([*command, "--parallel", CORES], folder), environment).seconds
        print(
            f"HumanEval+, {len(rows)} samples of {name}, {'warm' if number else 'cold'} caches: "
            f"Stagewise {seconds:.2f} s, evalplus {peer:.2f} s, {peer / seconds:.2f}x",
            flush=True,
        )
        theirs = json.loads((folder / f"{samples.stem}_eval_results.json").read_text())["eval"]
        for item in read_lines(samples.with_suffix(".items")):
            their = theirs[item["task_id"]].pop(0)
            if item["passed"] != (their["base_status"] == their["plus_status"] == "pass"):
                print(f"    {item['task_id']}: {item['result']!r:.100}; evalplus: {their['plus_status']}")


def scale(folder: Path, peers: Path) -> None:
    for count in (16_400, 164_000):
        timing = ours(distinct_programs(count, folder))
        print(
            f"{count} distinct programs: {1000 * timing.seconds / count:.3f} ms each, {timing.peak_mb:.0f} MB"
        )


def main() -> None:
    parts = {part.__name__: part for part in (distinct, n10, evalplus, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="The peers' virtual environment.")
    parser.add_argument("--only", choices=parts, nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or parts:
            parts[name](Path(folder), arguments.peers.resolve())


if __name__ == "__main__":
    main()
