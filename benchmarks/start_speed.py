"""What each command costs on a tiny input: the best of three whole commands, each with a new run folder."""

import os
import sys
import tempfile
from itertools import count
from pathlib import Path

from common import STAGEWISE, read_lines, timed, write_lines

EXAMPLES = Path(__file__).parents[1] / "examples"
MODEL = "HuggingFaceTB/SmolLM2-135M"
BARE = f"""
import transformers
tokens = transformers.AutoTokenizer.from_pretrained({MODEL!r})("A few words.", return_tensors="pt")
transformers.AutoModelForCausalLM.from_pretrained({MODEL!r})(**tokens)
"""
RUNS = count()


def best(*words, fresh=True):
    return min(timed([*words, *(("--out", f"run-{next(RUNS)}") if fresh else ())]).seconds for _ in range(3))


def main():
    problems = EXAMPLES / "problems.jsonl"
    write_lines(Path("texts.jsonl"), [{"text": "A few words, and then some more of them."}] * 3)
    write_lines(
        Path("samples.jsonl"),
        [{"task_id": own["task_id"], "completion": "    pass"} for own in read_lines(problems)],
    )
    for words in (
        ("execute", "samples.jsonl", "--benchmark", problems),
        ("similarity", EXAMPLES / "pairs.jsonl"),
        ("scaling", EXAMPLES / "runs.csv"),
        ("select", EXAMPLES / "curves.csv", "--size", "1M"),
        ("prune", "texts.jsonl", "--by", "duplicates"),
        ("overlap", "texts.jsonl", problems),
    ):
        print(f"{words[0]}: {best(STAGEWISE, *words):.2f} s", flush=True)
    for words in (
        ("--help",),
        ("code", "--help"),
        ("status", "run-0"),
        ("compare", "run-0", "run-1"),
        ("report", "run-0"),
    ):
        print(f"{' '.join(words)}: {best(STAGEWISE, *words, fresh=False):.2f} s", flush=True)
    bare = best(sys.executable, "-c", BARE, fresh=False)
    for words in (
        ("perplexity", MODEL, "texts.jsonl"),
        ("cloze", MODEL, "texts.jsonl"),
        ("code", MODEL, "--limit", 1, "-n", 1, "--max-new-tokens", 1),
    ):
        print(
            f"{words[0]}: {best(STAGEWISE, *words) - bare:.1f} s more than a bare script's {bare:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
