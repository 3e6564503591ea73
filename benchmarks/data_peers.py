"""The other side of data_speed.py: python data_peers.py JOB FILE [BENCHMARK]."""

import json
import re
import sys
from itertools import product

WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


def word_ngrams(text, length):
    words = WORD.findall(text.lower())
    return [" ".join(words[start : start + length]) for start in range(max(1, len(words) - length + 1))]


def scaling(rows):
    """The published procedure: BFGS from a grid of 4,500 starts, and again on each of 4,000 resamples.

    It gets an analytic gradient here, which is faster than the published automatic one.
    """
    import numpy as np
    from scipy.optimize import minimize

    data = np.log([[float(row[name]) for row in rows] for name in ("params", "tokens", "loss")])

    def cost(point, n, d, loss):
        terms = np.array([point[0] - point[3] * n, point[1] - point[4] * d, point[2] + 0 * n])
        weights = np.exp(terms - terms.max(0))
        error = np.log(weights.sum(0)) + terms.max(0) - loss
        clipped = np.clip(error, -1e-3, 1e-3)
        parts = weights / weights.sum(0) * clipped
        return clipped @ (error - clipped / 2), np.array([*parts.sum(1), -parts[0] @ n, -parts[1] @ d])

    starts = product(range(0, 30, 5), range(0, 30, 5), np.arange(-1, 1.5, 0.5), *[np.arange(0, 2.5, 0.5)] * 2)
    fits = (minimize(cost, start, tuple(data), "L-BFGS-B", True) for start in starts)
    best = min(fits, key=lambda fit: fit.fun)
    resamples = np.random.default_rng(0).integers(len(rows), size=(4000, len(rows)))
    return np.std(
        [minimize(cost, best.x, tuple(data[:, indices]), "BFGS", True).x for indices in resamples], 0
    )


def deduplicated(rows, index, sketch):
    copies = 0
    with open(sys.argv[2] + ".kept", "w") as kept:
        for number, row in enumerate(rows):
            minhash = sketch(word_ngrams(row["text"], 3))
            if index.query(minhash):
                copies += 1
            else:
                index.insert(number, minhash)
                kept.write(json.dumps(row) + "\n")
    return copies


def datasketch(rows):
    from datasketch import MinHash, MinHashLSH

    empty = MinHash(128)

    def sketch(shingles):
        minhash = empty.copy()
        minhash.update_batch([shingle.encode() for shingle in shingles])
        return minhash

    return deduplicated(rows, MinHashLSH(0.8, 128), sketch)


def rensa(rows):
    from rensa import RMinHash, RMinHashLSH

    def sketch(shingles):
        minhash = RMinHash(128, 0)
        minhash.update(shingles)
        return minhash

    return deduplicated(rows, RMinHashLSH(0.8, 128, 16), sketch)


def ngrams(rows):
    """The usual decontamination: a set of the benchmark's runs of eight words. It allows no changes."""
    with open(sys.argv[3]) as file:
        benchmark_ngrams = set(word_ngrams(file.read(), 8))
    return sum(not benchmark_ngrams.isdisjoint(word_ngrams(row["text"], 8)) for row in rows)


if __name__ == "__main__":
    with open(sys.argv[2]) as file:
        lines = map(json.loads, file)
        print(globals()[sys.argv[1]](list(lines) if sys.argv[1] == "scaling" else lines))
