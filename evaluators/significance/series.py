"""A result's table as a score for each item, which is what a paired test takes."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from ...schemas.keys import digest
from ...schemas.results import Metric
from ...schemas.rows import places_by_name
from ..arrays import Array
from ..metrics.similarity.measure import best_score
from ..metrics.statistics import Ratio, bounded_mean, pass_at_k

KINDS = {"code": "code", "execute": "code", "bench": "bench", "cloze": "cloze"}
KINDS |= {"perplexity": "perplexity", "similarity": "similarity"}
Read = Callable[[Sequence[str] | None], Any]  # gives those columns of the table


@dataclass(frozen=True)
class Series:
    """One metric of one capability."""

    capability: str
    metric: str
    keys: list[str]  # of the items' content
    names: list[str]
    values: Array  # scores, or bits
    sizes: Array | None = None  # the bytes that those bits are for
    is_main: bool = True  # it stands for its capability in the average

    @property
    def range(self) -> float | None:
        return best_score(self.metric) if self.sizes is None else None

    def shares(self) -> Array:
        """Return what each item adds to the metric."""
        return np.asarray(self.values / (len(self.values) if self.sizes is None else self.sizes.sum()))

    def score(self) -> Metric:
        if self.sizes is None:
            scale = self.range or 1
            return Metric(
                *(scale * own for own in vars(bounded_mean((self.values / scale).tolist())).values())
            )
        tops, bottoms = self.values, self.sizes
        sums = tops, bottoms, tops * tops, tops * bottoms, bottoms * bottoms
        return Ratio(len(tops), *(float(own.sum()) for own in sums)).metric()

    def take(self, places: Sequence[int]) -> Series:
        at = np.asarray(places, int)
        keys, names = ([own[place] for place in places] for own in (self.keys, self.names))
        sizes = None if self.sizes is None else self.sizes[at]
        return replace(self, keys=keys, names=names, values=self.values[at], sizes=sizes)

    def identities(self) -> list[tuple[str, int]]:
        """An item that comes twice is two items."""
        numbers = defaultdict[str, Iterator[int]](count)
        return [(key, next(numbers[key])) for key in self.keys]


def read_series(result: dict[str, Any], read: Read) -> list[Series]:
    kind = KINDS[result["command"]]
    reader = {"code": _code, "perplexity": _documents, "similarity": _pairs}.get(kind, _questions)
    return list(reader(result, read))


def tallies(read: Read) -> dict[str, Array]:
    """Return each problem's id, key, samples and passes, and each sample's problem."""
    table = read(["task_id", "problem_key", "passed"])
    ids = table["task_id"].combine_chunks().dictionary_encode()
    owners, passed = ids.indices.to_numpy(), table["passed"].to_numpy()
    _, rows = np.unique(owners, return_index=True)
    return {
        "names": ids.dictionary.to_pylist(),
        "keys": table["problem_key"].take(rows).to_pylist(),
        "owners": owners,
        "samples": np.bincount(owners),
        "passed": np.bincount(owners, passed).astype(int),
    }


def passes_at(k: int, samples: Array, passed: Array) -> Array:
    return np.array([pass_at_k(n, own, k) for n, own in zip(samples.tolist(), passed.tolist(), strict=True)])


def _code(result: dict[str, Any], read: Read) -> Iterator[Series]:
    found = tallies(read)
    own = Series("", "", list(found["keys"]), list(found["names"]), found["passed"])
    for at, k in enumerate(result["settings"]["k"]):
        yield replace(
            own, metric=f"pass@{k}", values=passes_at(k, found["samples"], found["passed"]), is_main=not at
        )
    if names := list(result["settings"].get("tokenizers", ())):
        lines = list(map(json.loads, read(["fields"])["fields"].to_pylist()))
        for name in names:
            sums = np.bincount(found["owners"], [line.get(name) or 0 for line in lines])
            yield replace(own, metric=name, values=sums / found["samples"], is_main=False)


def _documents(result: dict[str, Any], read: Read) -> Iterator[Series]:
    """Bits per byte means the same for every tokenizer, and perplexity does not."""
    found = read(["file", "position", "text_key", "bytes", "loglikelihood"]).to_pydict()
    names = [f"{file}, document {at + 1}" for file, at in zip(found["file"], found["position"], strict=True)]
    bits, sizes = -np.array(found["loglikelihood"]) / math.log(2), np.array(found["bytes"], float)
    yield Series("", "bits_per_byte", found["text_key"], names, bits, sizes)


def _questions(result: dict[str, Any], read: Read) -> Iterator[Series]:
    found = read(["item_key", "category", "prompt", "metric", "score", "fields"]).to_pydict()
    names = [" ".join(prompt.split())[:100] for prompt in found["prompt"]]
    every = Series("", "", found["item_key"], names, np.array(found["score"]))
    groups = places_by_name((own or "other") if "groups" in result else "" for own in found["category"])
    extras = [name for name in result["settings"].get("tokenizers", ()) if name != "rouge_l"]
    lines = list(map(json.loads, found["fields"])) if extras else []
    for capability, places in groups.items():
        metrics = {found["metric"][at] for at in places}
        yield replace(
            every.take(places), capability=capability, metric=metrics.pop() if len(metrics) == 1 else "score"
        )
        for name in extras:
            if scored := [at for at in places if lines[at].get(name) is not None]:
                values = np.array([lines[at][name] for at in scored], float)
                yield replace(
                    every.take(scored), capability=capability, metric=name, values=values, is_main=False
                )


def _pairs(result: dict[str, Any], read: Read) -> Iterator[Series]:
    found = read(None).to_pydict()
    keys, names = list(map(digest, found["references"])), [own[0][:100] for own in found["references"]]
    for at, name in enumerate(result["settings"]["tokenizers"]):
        values = np.nan_to_num(np.array(found[name], float))
        yield Series("", name, keys, names, values, is_main=not at)
