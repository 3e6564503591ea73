"""`perplexity` with real Ray Data, on a tiny model where only the machinery matters."""

import gzip
import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path
from random import Random

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import STAGEWISE, cli, read_lines, saved_rows, survivors, wait_until, write_lines

import stagewise
from stagewise.cluster import corpus_reader
from stagewise.cluster.startup import connected
from stagewise.storage.corpus import MAX_CHARACTERS, Corpus


def texts(count, seed=0):
    random = Random(seed)
    words = ["the", "cat", "北京", "sat,", "42", "on\n"]
    return [" ".join(random.choices(words, k=random.choice([1, 9, 60, 400]))) for _ in range(count)]


def documents(source, split="files", field=None):
    return [document.text for document in Corpus.find(source, field, split, "utf-8")]


def test_folders_patterns_and_uris_give_their_files_in_order():
    Path("corpus/inner").mkdir(parents=True)
    Path("corpus/a.jsonl.gz").write_bytes(gzip.compress(b'{"text": "a"}\n{"text": ""}\n'))
    Path("corpus/b.csv").write_text('id,Content\n1,"b,\r\nb"\n')
    pq.write_table(pa.table({"text": ["c"]}), "corpus/inner/c.parquet")
    with pa.output_stream("corpus/inner/d.txt.zst") as stream:
        stream.write("d\n丁".encode())
    for other in ("README.md", ".hidden.txt", "_SUCCESS", "empty.jsonl"):
        Path("corpus", other).write_text("" if "empty" in other else "not data")
    uri = Path("corpus").resolve().as_uri()
    assert documents("corpus") == documents(uri) == ["a", "", "b,\nb", "c", "d\n丁"]
    assert documents("corpus/**/*.parquet") == documents(f"{uri}/*/*.parquet") == ["c"]
    assert documents(f"{uri}/b.csv", field="ID") == ["1"]


def test_plain_text_is_one_document_unless_it_is_split():
    Path("a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n \r\nthree")
    assert documents("a.txt") == ["one\ntwo\n \nthree"]
    assert documents("a.txt", "paragraphs") == ["one\ntwo", "three"]
    assert documents("a.txt", "lines") == ["one", "two", "three"]
    Path("a.txt").write_text(("x" * 1023 + "\n") * (MAX_CHARACTERS // 1024 + 1))
    with pytest.raises(stagewise.InputError, match="--split lines"):
        documents("a.txt")


@pytest.mark.ray
def test_documents_pool_over_tokens_and_a_finished_run_starts_nothing(tiny_model):
    given = [*texts(6), "", texts(6)[2], "word " * 9000]
    write_lines("a.jsonl", [{"id": index, "text": text} for index, text in enumerate(given[:4])])
    write_lines("b.jsonl", [{"id": index, "text": text} for index, text in enumerate(given) if index >= 4])
    settings = {"window": 64, "stride": 48, "quiet": True}
    result = stagewise.perplexity(tiny_model, "*.jsonl", items="out/items.jsonl", **settings)
    lines = read_lines("out/items.jsonl")
    assert [(line["id"], line["text"]) for line in lines] == list(enumerate(given))
    assert lines[6]["perplexity"] is None and lines[7]["loglikelihood"] == lines[2]["loglikelihood"]
    assert lines[8]["tokens"] == 9001 and result.count == 9
    nats = -sum(line["loglikelihood"] for line in lines)
    assert result.metrics["perplexity"].value == pytest.approx(
        math.exp(nats / sum(line["tokens"] for line in lines))
    )
    assert result.metrics["bits_per_byte"].value == pytest.approx(
        nats / math.log(2) / len("".join(given).encode())
    )
    assert result.to_arrow()["perplexity"].to_pylist() == [line["perplexity"] for line in lines]
    script = f"""
import json, sys, stagewise
result = stagewise.perplexity({str(tiny_model)!r}, "*.jsonl", **{settings})
print(json.dumps([result.to_dict(), list(sys.modules)]))
"""
    again, modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert again == result.to_dict() and not {"ray", "torch"} & set(modules)


@pytest.mark.ray
def test_ray_data_holds_back_for_a_slow_consumer_without_spinning(monkeypatch):
    write_lines("corpus.jsonl", [{"text": f"{index:<100000}"} for index in range(400)])
    steps, pause = [], corpus_reader._ThrottleScheduler.on_execution_step
    monkeypatch.setattr(
        corpus_reader._ThrottleScheduler, "on_execution_step", lambda *given: (steps.append(1), pause(*given))
    )
    with connected(None):
        stream = corpus_reader.stream(Corpus(["corpus.jsonl"], None, "files", "utf-8"))
        first, started = next(stream), len(steps)
        wait_until(lambda: len(steps) > started + 30)  # it is still at work, so it has not read all
        assert [int(document.text) for document in (first, *stream)] == list(range(400))


@pytest.mark.ray
def test_scores_agree_on_one_worker_on_two_after_a_kill_and_after_ctrl_c(tiny_model):
    write_lines("corpus.jsonl", [{"text": text} for text in texts(300)])

    def run(out, *options, meanwhile=None):
        command = [
            STAGEWISE,
            "perplexity",
            tiny_model,
            "corpus.jsonl",
            "--out",
            out,
            "--items",
            f"{out}.jsonl",
            *options,
        ]
        with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
            if meanwhile:
                wait_until(lambda: process.poll() is not None or saved_rows(f"{out}/answers"))
                family = psutil.Process(process.pid).children(recursive=True)
                meanwhile(process, family)
            errors = process.communicate(timeout=300)[1]
        assert "Traceback" not in errors and "Warning" not in errors, errors
        assert not meanwhile or survivors(family, 5) == []
        return process.returncode

    def kill_a_replica(process, family):
        replicas = [child for child in family if "ray::WorkerActor" in " ".join(child.cmdline())]
        os.kill(max(replicas, key=lambda child: child.cpu_times().user).pid, signal.SIGKILL)

    assert run("one", meanwhile=lambda process, _: process.send_signal(signal.SIGINT)) == 130
    assert run("one") == run("two", "--replicas", 2, meanwhile=kill_a_replica) == 0
    keys = [row["key"] for row in saved_rows("one/answers")]
    assert len(keys) == len(set(keys))
    one, two = ([line["cross_entropy"] for line in read_lines(f"{out}.jsonl")] for out in ("one", "two"))
    assert len(one) == 300 and two == pytest.approx(one, abs=1e-4)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('{"text": "a b"}\n{"body2": "c"}\n', (), "corpus.jsonl, line 2: needs a text in `text`"),
        ('{"text": ""}\n', (), "holds no text"),
        ('{"text": "a b"}\n', ("--window", 513), "above the model's window of 512"),
        ('{"text": "a b"}\n', ("--window", 8, "--stride", 9), "would leave tokens unscored"),
    ],
)
@pytest.mark.ray
def test_bad_input_gets_one_clear_message(tiny_model, content, options, message):
    Path("corpus.jsonl").write_text(content)
    done = cli("perplexity", tiny_model, "corpus.jsonl", "--quiet", *options)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1, done.stderr
