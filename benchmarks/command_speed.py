"""Every command through the CLI and the API, in a fresh process and a new run folder.

Tiny inputs take the best of three. Large ones are ten times the usual size, and their model is one random
layer, which leaves Stagewise's own time.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from itertools import count, cycle, islice
from pathlib import Path

from common import DATA, STAGEWISE, read_lines, save_tiny_model, timed, write_lines

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MODEL = "HuggingFaceTB/SmolLM2-135M"
BARE = f"""
import transformers
tokens = transformers.AutoTokenizer.from_pretrained({MODEL!r})("A few words.", return_tensors="pt")
transformers.AutoModelForCausalLM.from_pretrained({MODEL!r})(**tokens)
"""
CALL = "import json, sys, stagewise; f, a, k = json.loads(sys.argv[1]); getattr(stagewise, f)(*a, **k)"
RUNS = count()


def saved(name, rows):
    return write_lines(Path(f"{name}.jsonl"), rows)


def measure(label, command, *arguments, rounds=1, fresh=True, **options):
    def once(through_cli):
        all_options = options | ({"out": f"{command}-{next(RUNS)}"} if fresh else {})
        if not through_cli:
            call = json.dumps([command.replace("-", "_"), arguments, all_options], default=str)
            return timed([sys.executable, "-c", CALL, call])
        flags = [
            part for name, value in all_options.items() for part in (f"--{name.replace('_', '-')}", value)
        ]
        return timed([STAGEWISE, command, *arguments, *flags])

    cli = min(once(through_cli=True) for _ in range(rounds))
    api = min(once(through_cli=False) for _ in range(rounds))
    print(f"{command}{label}: {cli.seconds:.2f} s, API {api.seconds:.2f} s", flush=True)


def read_runs(label, rounds):
    first, second = sorted(Path().glob("execute-*"))[:2]
    for command, *runs in (("status", first), ("compare", first, second), ("report", first)):
        measure(label, command, *runs, rounds=rounds, fresh=False)


def tiny_files():
    for words in (["--help"], ["code", "--help"], ["doctor"]):
        print(f"{' '.join(words)}: {min(timed([STAGEWISE, *words]) for _ in range(3)).seconds:.2f} s")
    problems = EXAMPLES / "problems.jsonl"
    texts = saved("texts", [{"text": "A few words, and more."}] * 3)
    samples = [{"task_id": row["task_id"], "completion": "    pass"} for row in read_lines(problems)]
    measure("", "execute", saved("samples", samples), benchmark=problems, rounds=3)
    measure("", "similarity", EXAMPLES / "pairs.jsonl", rounds=3)
    measure("", "score", EXAMPLES / "replies.jsonl", rounds=3)
    measure("", "scaling", EXAMPLES / "runs.csv", rounds=3)
    measure("", "select", EXAMPLES / "curves.csv", size="1M", rounds=3)
    measure("", "prune", texts, by="duplicates", rounds=3)
    measure("", "overlap", texts, problems, rounds=3)
    read_runs("", rounds=3)


def tiny_models():
    print(f"a bare script: {min(timed([sys.executable, '-c', BARE]) for _ in range(3)).seconds:.2f} s")
    texts = saved("texts", [{"text": "A few words, and then some more of them."}] * 3)
    measure("", "perplexity", MODEL, texts, rounds=3)
    measure("", "cloze", MODEL, texts, rounds=3)
    measure("", "bench", MODEL, EXAMPLES / "suite" / "capitals.csv", limit=2, rounds=3)
    measure("", "code", MODEL, limit=1, n=1, max_new_tokens=1, rounds=3)


def passages(number):
    """LAMBADA's, with their words in a new order each time that they come round."""
    rows = read_lines(DATA.parent / "text" / "lambada_openai_test.jsonl")
    rng = random.Random(0)
    lists = (row["text"].replace("_", "").split() for row in islice(cycle(rows), number))
    return [{"text": " ".join(rng.sample(words, len(words)))} for words in lists]


def large_files():
    rng = random.Random(0)
    texts = passages(100_000)
    rows = read_lines(DATA / "samples" / "mbxp-mbpp.jsonl")
    samples = (
        row | {"completion": f"{row['completion']}\n# {index}\n"} for index, row in enumerate(rows * 10)
    )
    problems = DATA / "problems" / "mbpp_release_v1.jsonl"
    measure(", 9,740 MBPP samples", "execute", saved("samples", samples), benchmark=problems)
    read_runs(", of those", rounds=1)
    pairs = ({"prediction": row["text"][40:], "reference": row["text"][::-1][:99]} for row in texts[:30_000])
    measure(", 30,000 pairs", "similarity", saved("pairs", pairs))
    replies = read_lines(DATA.parent / "replies" / "mmlu-gpt-4.jsonl.gz")
    measure(", 5,700 replies", "score", saved("replies", replies * 10))
    sizes = [(10 ** rng.uniform(7, 10), 10 ** rng.uniform(9, 12)) for _ in range(2400)]
    runs = (
        {"params": n, "tokens": d, "loss": (1.7 + 400 / n**0.34 + 410 / d**0.28) * rng.gauss(1, 0.01)}
        for n, d in sizes
    )
    measure(", 2,400 runs", "scaling", saved("runs", runs))
    curves = (
        {"model": model, "examples": 200 << step, "loss": (3 + model / 99) * 0.95**step}
        for model in range(300)
        for step in range(14)
    )
    measure(", 300 curves", "select", saved("curves", curves), size="10M")
    measure(", 100,000 texts", "prune", saved("texts", texts), by="duplicates", kept="kept.jsonl")
    measure(", GSM8K in those", "overlap", "texts.jsonl", DATA.parent / "benchmarks" / "gsm8k" / "test.jsonl")


def large_models():
    model = save_tiny_model(Path("model").resolve(), window=2048)
    texts = passages(50_000)
    measure(", 10,000 texts", "perplexity", model, saved("texts", texts[:10_000]))
    measure(", 50,000 texts", "cloze", model, saved("ends", ({"text": row["text"][-80:]} for row in texts)))
    sums = (
        {"question": f"{index} + 1?", "choices": ["odd", "even"], "answer": "AB"[index % 2]}
        for index in range(50_000)
    )
    measure(", 50,000 questions", "bench", model, saved("sums", sums))
    measure(", 16,400 samples", "code", model, n=100, temperature=1, max_new_tokens=4)


def sweeps():
    models = [str(save_tiny_model(Path(f"model-{index}").resolve(), window=2048)) for index in range(4)]
    evaluations = [
        {"code": {"n": 2, "limit": 8, "max_new_tokens": 4}},
        {"perplexity": str(saved("texts", passages(400)))},
        {"bench": {"benchmark": str(EXAMPLES / "suite"), "max_new_tokens": 4}},
    ]
    Path("plan.yaml").write_text(json.dumps({"models": models, "evaluations": evaluations}))
    measure(", 12 jobs", "run", "plan.yaml")
    measure(", the same again", "run", "plan.yaml", fresh=False, out=next(Path().glob("run-*")))
    measure(", 400 texts", "scaling-study", "tiny", "texts.jsonl")
    measure(", 400 texts", "prune-study", "tiny", "texts.jsonl", epochs=1, seeds=2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tiny_files, tiny_models, large_files, large_models, sweeps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+")
    for name in parser.parse_args().only or parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            parts[name]()
