"""`scaling`, `prune --by duplicates` and `overlap`, as whole commands, beside other ways to do their jobs.

    python benchmarks/data_speed.py PEERS [--only scaling,duplicates,overlap]

That environment has scipy, datasketch and rensa; data_peers.py is what it runs.
"""

import argparse
import csv
import json
import random
import tempfile
from pathlib import Path

from common import DATA, STAGEWISE, read_lines, timed, write_lines

PEERS = Path(__file__).with_name("data_peers.py")


def report(name, ours, **peers):
    others = "".join(
        f"; {peer} {run.seconds:.2f} s, {run.seconds / ours.seconds:.1f}x" for peer, run in peers.items()
    )
    print(f"{name}: {ours.seconds:.2f} s, {ours.peak_mb:.0f} MB{others}", flush=True)


def enlarged(rows, times):
    """Repeat the corpus with its letters permuted: a repeat has the same copies within, and none between."""
    letters = sorted({char for row in rows for char in row["text"] if char.isalpha() and not char.isupper()})
    if rows[0]["text"][:50].isascii():
        letters = [char for char in letters if char.isascii()]
    for copy in range(times):
        table = dict(zip(map(ord, letters), random.Random(copy).sample(letters, len(letters)), strict=True))
        yield from ({"text": row["text"].translate(table) if copy else row["text"]} for row in rows)


def scaling(python, folder):
    with (DATA.parent / "scaling" / "epoch_chinchilla.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["in_published_fit"] == "1"]
    path = write_lines(folder / "epoch.jsonl", rows)
    ours = timed([STAGEWISE, "scaling", path, "--resamples", 4000])
    report("Epoch, 4,000 resamples", ours, scipy=timed([python, PEERS, "scaling", path]))


def duplicates(python, folder):
    for name, sizes in (("zh_tang_poems", (1, 10)), ("c4_sample", (10, 100))):
        for times in sizes:
            path = write_lines(
                folder / "a.jsonl", enlarged(read_lines(DATA.parent / "text" / f"{name}.jsonl"), times)
            )
            options = ("--by", "duplicates", "--kept", folder / "kept.jsonl", "--out", folder / "run")
            ours = timed([STAGEWISE, "prune", path, *options, "--json"])
            peers = {peer: timed([python, PEERS, peer, path]) for peer in ("datasketch", "rensa")}
            counts = (
                sum(json.loads(ours.output)["dropped"].values()),
                *(run.output.strip() for run in peers.values()),
            )
            report(f"{name} x{times}, copies {counts}", ours, **peers)


def overlap(python, folder):
    for name, benchmark in (
        ("zh_wiki_cmrc2018", "qa/cmrc2018_dev.json"),
        ("c4_sample", "qa/NQ-open.dev.jsonl"),
    ):
        benchmark = DATA.parent / "benchmarks" / benchmark
        for times in (10, 100):
            rows = read_lines(DATA.parent / "text" / f"{name}.jsonl")
            path = write_lines(folder / "a.jsonl", rows * times)
            ours = timed([STAGEWISE, "overlap", path, benchmark, "--quiet"])
            report(f"{name} x{times}", ours, ngrams=timed([python, PEERS, "ngrams", path, benchmark]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="The peers' virtual environment.")
    parser.add_argument("--only", default="scaling,duplicates,overlap")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.only.split(","):
            globals()[part](options.peers / "bin" / "python", Path(scratch))
