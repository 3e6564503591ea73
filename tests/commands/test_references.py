"""gpt2 in float32 gives lm-eval's log-likelihoods and the published perplexities, on both engines."""

import json
import math
from pathlib import Path

import pytest
from support import read_lines, write_lines

import stagewise
from stagewise.cluster.startup import connected

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def options(engine):
    with connected(None):
        yield {"engine": engine, "dtype": "float32", "items": "items.jsonl", "quiet": True}


def check_against(expected_file, result):
    expected = json.loads(expected_file.read_text())
    for item, published in zip(read_lines("items.jsonl"), expected["items"], strict=True):
        assert item["loglikelihoods"] == pytest.approx(published["ll"], abs=1e-3)
    for ours, theirs in (("accuracy", "acc"), ("accuracy_norm", "acc_norm")):
        if theirs in expected["metrics"]:
            assert result.metrics[ours].value == pytest.approx(expected["metrics"][theirs], abs=0.011)


def test_five_shot_mmlu(shared, options):
    folder = shared / "benchmarks" / "mmlu"
    file = folder / "test" / "management_test.csv"
    result = stagewise.bench("gpt2", file, shots=5, shots_from=folder / "dev", **options)
    check_against(file.with_suffix(".expected.json"), result)


def test_arc(shared, options):
    file = shared / "benchmarks" / "arc" / "ARC-Easy-Dev.jsonl"
    check_against(file.with_suffix(".expected.json"), stagewise.bench("gpt2", file, limit=200, **options))


def test_lambada(shared, options):
    result = stagewise.cloze("gpt2", shared / "text" / "lambada_openai_test.jsonl", limit=100, **options)
    assert result.metrics["accuracy"].value == 0.36
    assert result.metrics["perplexity"].value == pytest.approx(45.220, abs=0.01)


def test_perplexity_with_and_without_a_start_token(shared, options):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("gpt2")
    rows = (shared / "text" / "wikitext2_raw_test.txt").read_text().splitlines(True)[:60]
    tokens = tokenizer.encode("\n\n".join(row if row.strip() else "" for row in rows))
    texts = ["The cat sat on the mat.", *(tokenizer.decode(tokens[:length]) for length in (1024, 1500))]
    write_lines("corpus.jsonl", [{"text": text} for text in texts])
    stagewise.perplexity("gpt2", "corpus.jsonl", bos=False, **options)
    cat, first, longer = read_lines("items.jsonl")
    assert cat["perplexity"] == pytest.approx(90.244, abs=2e-3)
    assert (first["tokens"], first["cross_entropy"]) == (1023, pytest.approx(2.81874, abs=1e-4))
    assert longer["tokens"] == 1499 and math.isfinite(longer["perplexity"])
    Path("cat.txt").write_text(texts[0])
    metrics = stagewise.perplexity("gpt2", "cat.txt", **options).metrics
    assert metrics["perplexity"].value == pytest.approx(76.482, abs=2e-3)
    assert metrics["bits_per_byte"].value == pytest.approx(1.9043, abs=1e-4)
    assert metrics["perplexity"].low < 76 < metrics["perplexity"].high
