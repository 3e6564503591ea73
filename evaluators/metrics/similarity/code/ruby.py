"""RUBY (Tran et al. 2019): the likeness of two programs at the highest level at which both can be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from ....arrays import Array
from ..measure import Texts
from ..words import Splitter
from .analysis import analyse
from .distances import graph_distance, tree_distance

LEVELS = ("string", "tree", "graph")


@dataclass(frozen=True)
class Ruby:
    language: str
    splitter: Splitter

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        return np.array(
            [(*max(self._likeness(own, other) for other in others), 1.0) for own, *others in pairs]
        )

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"ruby": sums[:, 0] / sums[:, 2]}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {"ruby": statistics[:, 0].tolist(), "ruby_level": [LEVELS[int(at)] for at in statistics[:, 1]]}

    def _likeness(self, prediction: str, reference: str) -> tuple[float, int]:
        own, other = analyse(prediction, self.language), analyse(reference, self.language)
        trees = [each.syntax.root for each in (own, other) if each.syntax and each.syntax.is_valid]
        if len(trees) < 2 or not all(root.children for root in trees):
            first, second = self.splitter.split((prediction, reference))
            return Levenshtein.normalized_similarity(first, second) if first else 0.0, LEVELS.index("string")
        graphs = [
            graph for graph in (own.graph, other.graph) if graph and graph.labels and not graph.has_goto
        ]
        if len(graphs) < 2:
            distance, size = tree_distance(*trees)
            return 1 - distance / size, LEVELS.index("tree")
        size = sum(len(graph.labels) + len(graph.edges) for graph in graphs)
        return 1 - (0 if own is other else graph_distance(*graphs)) / size, LEVELS.index("graph")
