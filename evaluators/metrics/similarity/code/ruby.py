"""RUBY (Tran et al. 2019): two programs' similarity as graphs, or failing that as trees, or as strings."""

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
_STRING, _TREE, _GRAPH = range(len(LEVELS))


@dataclass(frozen=True)
class Ruby:
    language: str
    splitter: Splitter

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        """Return each pair's best score, the level of that score, and a 1, whose sum counts the pairs."""
        rows = []
        for prediction, *references in pairs:
            score, level = max(self._score_and_level(prediction, reference) for reference in references)
            rows.append((score, level, 1.0))
        return np.array(rows)

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"ruby": sums[:, 0] / sums[:, 2]}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {
            "ruby": statistics[:, 0].tolist(),
            "ruby_level": [LEVELS[int(level)] for level in statistics[:, 1]],
        }

    def _score_and_level(self, prediction: str, reference: str) -> tuple[float, int]:
        analyses = analyse(prediction, self.language), analyse(reference, self.language)
        trees = [
            analysis.syntax.root for analysis in analyses if analysis.syntax and analysis.syntax.is_valid
        ]
        if len(trees) < 2 or not all(root.children for root in trees):
            predicted, expected = self.splitter.split((prediction, reference))
            similarity = Levenshtein.normalized_similarity(predicted, expected) if predicted else 0.0
            return similarity, _STRING
        graphs = [
            graph
            for graph in (analyses[0].graph, analyses[1].graph)
            if graph and graph.labels and not graph.has_goto
        ]
        if len(graphs) < 2:
            distance, size = tree_distance(*trees)
            return 1 - distance / size, _TREE
        if analyses[0] is analyses[1]:  # equal programs share one cached analysis
            return 1.0, _GRAPH
        size = sum(len(graph.labels) + len(graph.edges) for graph in graphs)
        return 1 - graph_distance(*graphs) / size, _GRAPH
