"""Edit distances of graphs and trees. An insertion or a deletion costs 1, and so a new label costs 2."""

from collections import defaultdict, deque
from itertools import count
from typing import Any

from rapidfuzz.distance import Indel

from .graph import Graph
from .syntax import Node

_ROUNDS = 4
_EXACT_STEPS = 2_000_000


def graph_distance(first: Graph, second: Graph) -> int:
    """The cost of one edit script, so never below the true distance.

    Vertices are paired by ever less of their surroundings, and each pairing spreads along equal edges.
    """
    split, labels = len(first.labels), first.labels + second.labels
    edges = sorted(first.edges) + sorted((a + split, label, b + split) for a, label, b in second.edges)
    around: list[list[tuple[str, int]]] = [[] for _ in labels]
    for source, label, target in edges:
        around[source].append((">" + label, target))
        around[target].append(("<" + label, source))
    partners: dict[int, int] = {}

    def spread(pending: deque[int], colours: list[int]) -> None:
        while pending:
            own = pending.popleft()
            free = defaultdict(list)
            for label, other in reversed(around[partners[own]]):
                if other not in partners:
                    free[label, colours[other]].append(other)
            for label, vertex in around[own] if free else ():
                offered = free.get((label, colours[vertex]), [])
                while offered and vertex not in partners:
                    if (other := offered.pop()) not in partners:
                        partners[vertex], partners[other] = other, vertex
                        pending.append(vertex)

    for colours in reversed(_colourings(labels, around)):
        spread(deque(vertex for vertex in partners if vertex < split), colours)
        alike = defaultdict(list)
        for other in reversed(range(split, len(labels))):
            alike[colours[other]].append(other)
        for vertex in range(split):
            offered = alike[colours[vertex]]
            while offered and vertex not in partners:
                if (other := offered.pop()) not in partners:
                    partners[vertex], partners[other] = other, vertex
                    spread(deque([vertex]), colours)
    spread(deque(vertex for vertex in partners if vertex < split), [0] * len(labels))
    kept = sum(labels[vertex] == labels[other] for vertex, other in partners.items() if vertex < split)
    kept += sum(
        (partners.get(a, -1) - split, label, partners.get(b, -1) - split) in second.edges
        for a, label, b in first.edges
    )
    return len(labels) + len(edges) - 2 * kept


def _colourings(labels: list[str], around: list[list[tuple[str, int]]]) -> list[list[int]]:
    """Weisfeiler-Leman: after round r, vertices share a colour if they look alike for r steps around."""
    numbers: defaultdict[Any, int] = defaultdict(count().__next__)
    rounds = [[numbers[label] for label in labels]]
    for _ in range(_ROUNDS):
        last = rounds[-1]
        sights = (
            (own, *sorted([(label, last[other]) for label, other in near]))
            for own, near in zip(last, around, strict=True)
        )
        rounds.append([numbers[sight] for sight in sights])
    return rounds


def tree_distance(first: Node, second: Node) -> tuple[int, int]:
    """Return Zhang and Shasha's distance and the number of nodes. Large trees get a lower bound instead."""
    (own, own_leaves), (other, other_leaves) = _flattened(first), _flattened(second)
    roots = [
        sorted({leaf: at for at, leaf in enumerate(leaves)}.values()) for leaves in (own_leaves, other_leaves)
    ]
    work = [
        sum(at - leaves[at] + 1 for at in tops)
        for tops, leaves in zip(roots, (own_leaves, other_leaves), strict=True)
    ]
    if work[0] * work[1] > _EXACT_STEPS:
        return Indel.distance(own, other), len(own) + len(other)
    trees = [[0] * len(other) for _ in own]
    for top, other_top in ((a, b) for a in roots[0] for b in roots[1]):
        start, other_start = own_leaves[top], other_leaves[other_top]
        forests = [list(range(other_top - other_start + 2))]
        for i in range(start, top + 1):
            above, row = forests[-1], [len(forests)]
            for column, j in enumerate(range(other_start, other_top + 1)):
                best = min(above[column + 1], row[column]) + 1
                if own_leaves[i] == start and other_leaves[j] == other_start:
                    best = trees[i][j] = min(best, above[column] + 2 * (own[i] != other[j]))
                else:
                    best = min(
                        best, forests[own_leaves[i] - start][other_leaves[j] - other_start] + trees[i][j]
                    )
                row.append(best)
            forests.append(row)
    return trees[-1][-1], len(own) + len(other)


def _flattened(root: Node) -> tuple[list[str], list[int]]:
    """Return the labels in postorder, and the place of each node's first leaf."""
    labels: list[str] = []
    leaves: list[int] = []

    def visit(node: Node) -> None:
        first = len(labels)
        for child in node.children:
            visit(child)
        labels.append(f"{node.kind} {node.text}")
        leaves.append(first)

    visit(root)
    return labels, leaves
