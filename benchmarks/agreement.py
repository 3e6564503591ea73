"""Verdicts against the published ones, extraction against FastEval's, and every reference solution."""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from common import DATA, read_lines, write_lines

import stagewise

PROBLEMS, SAMPLES = DATA / "problems", DATA / "samples"
FASTEVAL = sorted(SAMPLES.glob("humaneval-fasteval-*.jsonl"))


def run(samples: Path | None, benchmark: Path | str, folder: Path, **settings: Any) -> list[dict[str, Any]]:
    items = folder / "items.jsonl"
    stagewise.execute(samples, benchmark=benchmark, items=items, out=folder / "run", quiet=True, **settings)
    return read_lines(items)


def compare(name: str, items: list[dict[str, Any]], published: list[Any], field: str = "passed") -> None:
    differing = [(index, item) for index, item in enumerate(items) if item[field] != published[index]]
    print(f"{name}: {len(items) - len(differing)} of {len(items)} agree", flush=True)
    for index, item in differing:
        print(f"    line {index + 1}, {item['task_id']}: {item['result']!r:.150}")


def verdicts(folder: Path) -> None:
    for name, benchmark in (
        ("humaneval-codegen16b-n10", "humaneval"),
        ("mbxp-mbpp", PROBLEMS / "mbpp_release_v1.jsonl"),
    ):
        published = [row["passed"] for row in read_lines(SAMPLES / f"{name}.verdicts.jsonl")]
        compare(name, run(SAMPLES / f"{name}.jsonl", benchmark, folder), published)
    for path, benchmark in [
        (SAMPLES / "apps-coderl.jsonl", PROBLEMS / "apps_5.jsonl"),
        *((path, "humaneval") for path in FASTEVAL),
    ]:
        items = run(path, benchmark, folder)
        compare(path.stem, items, [item["published_passed"] for item in items])


def plus(folder: Path) -> None:
    for path in FASTEVAL:
        items = run(path, PROBLEMS / "HumanEvalPlus.jsonl.gz", folder)
        compare(
            f"{path.stem}, base inputs", items, [item["published_passed"] for item in items], "base_passed"
        )
        compare(f"{path.stem}, all inputs", items, [item["published_plus_passed"] for item in items])


def extraction(folder: Path) -> None:
    for path in FASTEVAL:
        replies = write_lines(
            folder / "replies.jsonl", (row | {"completion": row["raw"]} for row in read_lines(path))
        )
        ours, theirs = run(replies, "humaneval", folder, extract=True), run(path, "humaneval", folder)
        with_ours = sum(item["passed"] for item in ours)
        with_theirs = sum(item["passed"] for item in theirs)
        published = sum(item["published_passed"] for item in theirs)
        print(
            f"{path.stem}: {with_ours} pass with our extraction, {with_theirs} with FastEval's, "
            f"{published} as published",
            flush=True,
        )
        for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
            if their["passed"] and not our["passed"]:
                print(f"    lost line {index + 1}, {our['task_id']}: {our['result']!r:.150}")


def references(folder: Path) -> None:
    for path in sorted(set(PROBLEMS.iterdir()) - {PROBLEMS / "code_contests_20.jsonl"}):
        items = run(None, path, folder, check_references=True)
        compare(f"references of {path.name}", items, [True] * len(items))


def load(folder: Path) -> None:
    for samples, benchmark in (
        ("humaneval-codegen16b-n10", "humaneval"),
        ("mbxp-mbpp", PROBLEMS / "mbpp_release_v1.jsonl"),
    ):
        idle = run(SAMPLES / f"{samples}.jsonl", benchmark, folder / "idle")
        with ExitStack() as stack:
            for _ in range(4):
                loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                stack.callback(loop.kill)
            busy = run(SAMPLES / f"{samples}.jsonl", benchmark, folder / "busy")
        compare(
            f"{samples}, idle and under four busy loops", busy, [item["verdict"] for item in idle], "verdict"
        )


def main() -> None:
    parts = {part.__name__: part for part in (verdicts, plus, extraction, references, load)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        for name in [only] if only else parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
