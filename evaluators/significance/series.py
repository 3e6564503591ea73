"""A result's table as a score for each item, which is what a paired test takes."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ...schemas.keys import digest
from ...schemas.results import Metric
from ...schemas.rows import indexes_by_name
from ..arrays import Array
from ..metrics.similarity.measure import best_score
from ..metrics.statistics import Ratio, bounded_mean, pass_at_k, t_interval

# The commands that evaluate a model. Results of one kind can be compared.
KINDS = {
    "code": "code",
    "execute": "code",
    "bench": "bench",
    "score": "bench",
    "cloze": "cloze",
    "perplexity": "perplexity",
    "similarity": "similarity",
}
_NAME_CHARACTERS = 100

ReadColumns = Callable[[Sequence[str]], Any]  # gives those columns of a result's table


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
    best: float = 1.0  # the best possible score; the worst is 0
    spread: float | None = None  # instead, for a user's scores with no known bounds: highest minus lowest

    @property
    def range(self) -> float | None:
        """How far one item's score can change, or None for a loss."""
        if self.sizes is not None:
            return None
        return self.best if self.spread is None else self.spread

    @property
    def is_share(self) -> bool:
        return self.spread is None and self.range == 1

    def shares(self) -> Array:
        """Return what each item adds to the metric."""
        total = len(self.values) if self.sizes is None else self.sizes.sum()
        return np.asarray(self.values / total)

    def score(self) -> Metric:
        if self.sizes is not None:
            bits, sizes = self.values, self.sizes
            terms = bits, sizes, bits * bits, bits * sizes, sizes * sizes
            return Ratio(len(bits), *(float(term.sum()) for term in terms)).metric()
        if self.spread is not None:
            return t_interval(self.values.tolist())
        share = bounded_mean((self.values / self.best).tolist())
        return Metric(self.best * share.value, self.best * share.low, self.best * share.high)

    def take(self, indexes: Sequence[int]) -> Series:
        chosen = np.asarray(indexes, int)
        return replace(
            self,
            keys=[self.keys[index] for index in indexes],
            names=[self.names[index] for index in indexes],
            values=self.values[chosen],
            sizes=None if self.sizes is None else self.sizes[chosen],
        )

    def identities(self) -> list[tuple[str, int]]:
        """An item that comes twice is two items."""
        occurrences = defaultdict[str, Iterator[int]](count)
        return [(key, next(occurrences[key])) for key in self.keys]


class ItemScores(NamedTuple):
    """A table of scores by item, in the order in which the items first come."""

    first_rows: Any  # the table, with only the first row of each item
    item_of_row: Array
    samples: Array
    totals: Array  # the sum of each item's scores

    @classmethod
    def read(cls, read: ReadColumns, *columns: str) -> ItemScores:
        table = read(["item", "score", *columns])
        item_of_row = table["item"].combine_chunks().dictionary_encode().indices.to_numpy()
        _, first_rows = np.unique(item_of_row, return_index=True)
        totals = np.bincount(item_of_row, table["score"].to_numpy())
        return cls(table.take(first_rows), item_of_row, np.bincount(item_of_row), totals)

    def column(self, name: str) -> list[Any]:
        return list(self.first_rows[name].to_pylist())

    def pass_at(self, k: int) -> Array:
        counts = zip(self.samples.tolist(), self.totals.astype(int).tolist(), strict=True)
        return np.array([pass_at_k(samples, passed, k) for samples, passed in counts])


def read_series(result: dict[str, Any], read_scores: ReadColumns, read_table: ReadColumns) -> list[Series]:
    kind = KINDS[result["command"]]
    if kind == "perplexity":
        return [_bits_per_byte(read_table)]
    if kind == "similarity":
        return list(_similarities(list(result["settings"]["tokenizers"]), read_table))
    return list(_scores(result, read_scores))


def _scores(result: dict[str, Any], read: ReadColumns) -> Iterator[Series]:
    """Yield each capability's main metric, and then its further ones."""
    settings = result["settings"]
    is_code = KINDS[result["command"]] == "code"
    items = ItemScores.read(read, "item_key", *(() if is_code else ("category", "prompt", "metric")))
    if is_code:
        names = items.column("item")
    else:
        names = [" ".join(prompt.split())[:_NAME_CHARACTERS] for prompt in items.column("prompt")]
    means = Series("", "", items.column("item_key"), names, items.totals / items.samples)
    # The built-in scorers measure ROUGE-L unasked. That is compared only where it is the main metric.
    was_asked = is_code or "scorer_source" in settings
    similarities = [name for name in settings.get("tokenizers", ()) if was_asked or name != "rouge_l"]
    further = _further_means(items, read, [*settings.get("scorer_values", ()), *similarities])
    capabilities = {"": list(range(len(names)))}
    if "groups" in result:
        capabilities = indexes_by_name(category or "other" for category in items.column("category"))
    metrics = [] if is_code else items.column("metric")
    for capability, indexes in capabilities.items():
        if is_code:
            for k in settings["k"]:
                yield replace(
                    means, metric=f"pass@{k}", values=items.pass_at(k), is_main=k == settings["k"][0]
                )
        else:
            main_metrics = {metrics[index] for index in indexes}
            metric = main_metrics.pop() if len(main_metrics) == 1 else "score"
            yield _with_bounds(
                replace(means.take(indexes), capability=capability, metric=metric), means.values
            )
        for name, values in further.items():
            if scored := [index for index in indexes if not np.isnan(values[index])]:
                series = replace(means, capability=capability, values=values, is_main=False).take(scored)
                if name in similarities:
                    yield replace(series, metric=name, best=best_score(name))
                else:
                    yield _with_bounds(
                        replace(series, metric="accuracy" if name == "correct" else name), values
                    )


def _further_means(items: ItemScores, read: ReadColumns, names: Sequence[str]) -> dict[str, Array]:
    """Return each item's mean of these keys of its lines, or NaN if none of its lines has the key."""
    lines = list(map(json.loads, read(["fields"])["fields"].to_pylist())) if names else []
    means = {}
    for name in names:
        totals = np.bincount(items.item_of_row, [line.get(name) or 0 for line in lines])
        counts = np.bincount(items.item_of_row, [name in line for line in lines])
        means[name] = totals / np.where(counts, counts, np.nan)
    return means


def _with_bounds(series: Series, all_values: Array) -> Series:
    """The values of all capabilities together tell whether a metric is a share."""
    if np.nanmin(all_values) >= 0 and np.nanmax(all_values) <= 1:
        return series
    return replace(series, spread=spread_of(series.values))


def spread_of(values: Array) -> float:
    """Scores that are all equal are given the spread of a share."""
    return float(np.ptp(values)) or 1.0


def _bits_per_byte(read: ReadColumns) -> Series:
    """Bits per byte means the same for every tokenizer, and perplexity does not."""
    table = read(["file", "position", "text_key", "bytes", "loglikelihood"]).to_pydict()
    places = zip(table["file"], table["position"], strict=True)
    names = [f"{file}, document {position + 1}" for file, position in places]
    bits = -np.array(table["loglikelihood"]) / math.log(2)
    return Series("", "bits_per_byte", table["text_key"], names, bits, np.array(table["bytes"], float))


def _similarities(metrics: list[str], read: ReadColumns) -> Iterator[Series]:
    table = read(["references", *metrics]).to_pydict()
    keys = list(map(digest, table["references"]))
    names = [references[0][:_NAME_CHARACTERS] for references in table["references"]]
    for metric in metrics:
        values = np.nan_to_num(np.array(table[metric], float))
        yield Series("", metric, keys, names, values, is_main=metric == metrics[0], best=best_score(metric))
