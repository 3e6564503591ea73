"""The other side of data_speed.py: python data_peers.py JOB FILE [BENCHMARK]."""

import json
import re
import sys
from itertools import product

WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


def runs(text, length):
    words = WORD.findall(text.lower())
    return [" ".join(words[at : at + length]) for at in range(max(1, len(words) - length + 1))]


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
        pull = np.clip(error, -1e-3, 1e-3)
        parts = weights / weights.sum(0) * pull
        return pull @ (error - pull / 2), np.array([*parts.sum(1), -parts[0] @ n, -parts[1] @ d])

    starts = product(range(0, 30, 5), range(0, 30, 5), np.arange(-1, 1.5, 0.5), *[np.arange(0, 2.5, 0.5)] * 2)
    best = min(
        (minimize(cost, own, tuple(data), "L-BFGS-B", True) for own in starts), key=lambda own: own.fun
    )
    draws = np.random.default_rng(0).integers(len(rows), size=(4000, len(rows)))
    return np.std([minimize(cost, best.x, tuple(data[:, own]), "BFGS", True).x for own in draws], 0)


def deduplicated(rows, index, sketch):
    copies = 0
    with open(sys.argv[2] + ".kept", "w") as kept:
        for at, row in enumerate(rows):
            if index.query(own := sketch(runs(row["text"], 3))):
                copies += 1
            else:
                index.insert(at, own)
                kept.write(json.dumps(row) + "\n")
    return copies


def datasketch(rows):
    from datasketch import MinHash, MinHashLSH

    empty = MinHash(128)

    def sketch(shingles):
        (own := empty.copy()).update_batch([shingle.encode() for shingle in shingles])
        return own

    return deduplicated(rows, MinHashLSH(0.8, 128), sketch)


def rensa(rows):
    from rensa import RMinHash, RMinHashLSH

    def sketch(shingles):
        (own := RMinHash(128, 0)).update(shingles)
        return own

    return deduplicated(rows, RMinHashLSH(0.8, 128, 16), sketch)


def ngrams(rows):
    """The usual decontamination: a set of the benchmark's runs of eight words. It allows no changes."""
    with open(sys.argv[3]) as file:
        sought = set(runs(file.read(), 8))
    return sum(not sought.isdisjoint(runs(row["text"], 8)) for row in rows)


if __name__ == "__main__":
    with open(sys.argv[2]) as file:
        lines = map(json.loads, file)
        print(globals()[sys.argv[1]](list(lines) if sys.argv[1] == "scaling" else lines))
