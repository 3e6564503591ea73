"""`bench` and `perplexity` against lm-eval and a padded loop: whole commands, gpt2 in float32.

The peer comes from an environment of its own: pip install 'lm-eval[hf]==0.4.13'. For --only vllm, both
environments need vLLM.
"""

import argparse
import csv
import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from common import DATA, STAGEWISE, Timing, read_lines, save_tiny_model, timed, write_lines

MMLU = DATA.parent / "benchmarks" / "mmlu"
ARC = DATA.parent / "benchmarks" / "arc" / "ARC-Easy-Dev.jsonl"
TEXT = DATA.parent / "text"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
VLLM = "enforce_eager=True,max_model_len=1024,kv_cache_memory_bytes=4294967296,generation_config=vllm"


def ours(command: str, *arguments: object, model: object = "gpt2") -> tuple[Timing, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as out:
        options = ("--dtype", "float32", "--out", out, "--quiet", "--json")
        timing = timed([STAGEWISE, command, model, *arguments, *options], OFFLINE)
    return timing, json.loads(timing.output.splitlines()[-1])


def lm_eval(
    folder: Path, peers: Path, splits: dict[str, Any], task: dict[str, Any], *options: object
) -> Timing:
    files = {split: str(write_lines(folder / f"{split}.jsonl", rows)) for split, rows in splits.items()}
    task |= {
        "task": "local_task",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": files},
        "test_split": "test",
    }
    (folder / "local_task.yaml").write_text(json.dumps(task))
    return timed([peers / "bin" / "lm_eval", "--tasks", folder / "local_task.yaml", *options], OFFLINE)


def with_transformers(batch_size: int) -> list[object]:
    return ["--model_args", "pretrained=gpt2,dtype=float32", "--device", "cpu", "--batch_size", batch_size]


def report(name: str, our_timing: Timing, value: float, peers: dict[str, Timing]) -> None:
    print(f"{name}: Stagewise {our_timing.seconds:.1f} s, score {value:.4f}")
    for peer, timing in peers.items():
        scores = [line for line in timing.output.splitlines() if "|acc " in line or "|bits_per" in line]
        last_line = (scores or timing.output.splitlines())[-1]
        print(
            f"    {peer}: {timing.seconds:.1f} s, {timing.seconds / our_timing.seconds:.2f}x; "
            f"{''.join(last_line.split())}",
            flush=True,
        )


def _management(folder: Path, peers: Path, engine: str, variants: dict[str, list[object]]) -> None:
    def rows(split: str) -> list[dict[str, Any]]:
        with (MMLU / split / f"management_{split}.csv").open(newline="") as file:
            return [{"q": q, "c": options, "gold": "ABCD".index(a)} for q, *options, a in csv.reader(file)]

    task = {
        "output_type": "multiple_choice",
        "description": "The following are multiple choice questions (with answers) about management.\n\n",
        "doc_to_text": "{{q.strip()}}\nA. {{c[0]}}\nB. {{c[1]}}\nC. {{c[2]}}\nD. {{c[3]}}\nAnswer:",
        "doc_to_choice": list("ABCD"),
        "doc_to_target": "gold",
        "metric_list": [{"metric": "acc"}],
        "fewshot_split": "dev",
        "fewshot_config": {"sampler": "first_n"},
        "num_fewshot": 5,
    }
    file = MMLU / "test" / "management_test.csv"
    splits = {split: rows(split) for split in ("dev", "test")}
    our_timing, result = ours("bench", file, "--shots", 5, "--shots-from", MMLU / "dev", "--engine", engine)
    peer_timings = {
        name: lm_eval(folder, peers, splits, task, *options) for name, options in variants.items()
    }
    report(
        f"5-shot MMLU management, {engine}", our_timing, result["metrics"]["accuracy"]["value"], peer_timings
    )


def mmlu(folder: Path, peers: Path) -> None:
    _management(folder, peers, "transformers", {f"lm-eval, batch {n}": with_transformers(n) for n in (1, 8)})


def vllm(folder: Path, peers: Path) -> None:
    options = [
        "--model",
        "vllm",
        "--model_args",
        f"pretrained=gpt2,dtype=float32,{VLLM}",
        "--batch_size",
        "auto",
    ]
    _management(folder, peers, "vllm", {"lm-eval": list(options)})


def arc(folder: Path, peers: Path) -> None:
    rows = []
    for row in read_lines(ARC)[:200]:
        choices = row["question"]["choices"]
        labels = [choice["label"] for choice in choices]
        texts = [choice["text"] for choice in choices]
        rows.append({"q": row["question"]["stem"], "c": texts, "gold": labels.index(row["answerKey"])})
    task = {"output_type": "multiple_choice", "doc_to_text": "Question: {{q}}\nAnswer:", "doc_to_choice": "c"}
    task |= {"doc_to_target": "gold", "metric_list": [{"metric": "acc"}]}
    our_timing, result = ours("bench", ARC, "--limit", 200)
    peer_timings = {
        f"lm-eval, batch {n}": lm_eval(folder, peers, {"test": rows}, task, *with_transformers(n))
        for n in (8, 32)
    }
    report("200 ARC-Easy items", our_timing, result["metrics"]["accuracy"]["value"], peer_timings)


def perplexity(folder: Path, peers: Path) -> None:
    rows = read_lines(TEXT / "c4_sample.jsonl")[:60]
    corpus = write_lines(folder / "corpus.jsonl", rows)
    our_timing, result = ours("perplexity", corpus)
    task = {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "text"}
    task |= {"metric_list": [{"metric": "bits_per_byte"}]}
    peer_timings = {
        "lm-eval, batch 1": lm_eval(folder, peers, {"test": rows}, task, *with_transformers(1)),
        "padded batches of 8": timed(
            [sys.executable, Path(__file__).with_name("padded_perplexity.py"), "gpt2", corpus, 8]
        ),
    }
    report(
        f"{result['tokens']} tokens of C4",
        our_timing,
        result["metrics"]["bits_per_byte"]["value"],
        peer_timings,
    )


def share(folder: Path, peers: Path) -> None:
    """The engine's FLOP/s, without start-up, as a share of the best that a square matrix product reaches."""
    import torch

    from stagewise.models.local.engines.transformers_engine import TransformersEngine
    from stagewise.models.local.input_processor import InputProcessor
    from stagewise.schemas.requests import PerplexityRequest, Windows
    from stagewise.storage import checkpoints

    checkpoint = checkpoints.find("gpt2")
    square = torch.randn(2048, 2048)
    best = 0.0
    packed = torch.ops.mkldnn._reorder_linear_weight(square, 2048)
    for product in [
        lambda: square @ square,
        lambda: torch.ops.mkldnn._linear_pointwise(square, packed, None, "none", [], ""),
    ] * 8:
        started = time.perf_counter()
        product()
        best = max(best, 2 * 2048**3 / (time.perf_counter() - started))
    input_processor = InputProcessor(checkpoint)
    windows = Windows(1024, 1024, bos=True)
    texts = [row["text"] for row in read_lines(TEXT / "c4_sample.jsonl")[100:140]]
    spans = [span for text in texts for span in input_processor.spans(PerplexityRequest(text, windows))[0]]
    engine = TransformersEngine(checkpoints.fetch(checkpoint, weights=True), "float32", "cpu", 1024)
    started = time.perf_counter()
    scored = sum(len(future.result().logprobs) for future in engine.loglikelihood(spans))
    seconds = time.perf_counter() - started
    config = input_processor.config
    engine.close()
    lengths = [len(span.tokens) - 1 for span in spans]
    # Per layer and token, the matrix products take 24 d^2 operations, and causal attention 2 d n on average.
    layers = config.n_layer * config.n_embd * sum(24 * config.n_embd * n + 2 * n * n for n in lengths)
    rate = (layers + 2 * config.n_embd * config.vocab_size * scored) / seconds
    print(f"{scored / seconds:.0f} tokens/s, {rate / 1e9:.0f} of {best / 1e9:.0f} GFLOP/s: {rate / best:.0%}")


def memory(folder: Path, peers: Path) -> None:
    save_tiny_model(folder / "tiny")
    script = "import sys, stagewise\nstagewise.perplexity(*sys.argv[1:3], out=sys.argv[3], quiet=True)\n"
    script += "print([line for line in open('/proc/self/status') if 'VmHWM' in line][0].split()[1])"
    for count in (1_000, 10_000):
        texts = enumerate(islice(cycle(read_lines(TEXT / "c4_sample.jsonl")), count))
        corpus = write_lines(
            folder / "corpus.jsonl", ({"text": f"{index} {row['text']}"} for index, row in texts)
        )
        timing = timed([sys.executable, "-c", script, folder / "tiny", corpus, folder / f"run-{count}"])
        peak = int(timing.output.split()[-1]) / 1024
        print(
            f"{corpus.stat().st_size >> 20} MB, {count} documents: the driver peaks index {peak:.0f} MB",
            flush=True,
        )


def published(folder: Path, peers: Path) -> None:
    rows = (TEXT / "wikitext2_raw_test.txt").read_text().splitlines(True)
    (folder / "wikitext.txt").write_text("\n\n".join(row if row.strip() else "" for row in rows))
    for command, *arguments in (
        ("perplexity", folder / "wikitext.txt", "--no-bos"),
        ("cloze", TEXT / "lambada_openai_test.jsonl"),
    ):
        timing, result = ours(str(command), *arguments)
        values = {name: round(metric["value"], 4) for name, metric in result["metrics"].items()}
        print(
            f"{command}: {values}, {result.get('tokens', result['count'])} scored, {timing.seconds:.0f} s",
            flush=True,
        )


def main() -> None:
    parts = {part.__name__: part for part in (mmlu, arc, perplexity, share, memory, published, vllm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="The virtual environment of lm-eval.")
    parser.add_argument("--only", choices=parts, nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only or [name for name in parts if name != "vllm"]:
            parts[name](Path(folder), options.peers.resolve())


if __name__ == "__main__":
    main()
