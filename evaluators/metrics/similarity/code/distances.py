"""Edit distances of graphs and trees. An insertion or a deletion costs 1, and so a new label costs 2."""

from collections import defaultdict, deque
from itertools import count, product
from typing import Any

from rapidfuzz.distance import Indel

from .graph import Graph
from .syntax import Node

_COLOURING_ROUNDS = 4  # how many edges away a vertex's surroundings still affect its pairing
_MAX_EXACT_STEPS = 2_000_000  # of the tree edit distance's inner loop

_Neighbours = list[list[tuple[str, int]]]  # for each vertex, the label and the other end of each edge


def graph_distance(first: Graph, second: Graph) -> int:
    """Return the cost of one edit script, which is an upper bound on the true distance."""
    # Both graphs get one numbering, in which the second's vertices start at `offset`.
    offset = len(first.labels)
    labels = first.labels + second.labels
    edges = sorted(first.edges)
    edges += sorted((source + offset, label, target + offset) for source, label, target in second.edges)
    neighbours: _Neighbours = [[] for _ in labels]
    for source, label, target in edges:
        neighbours[source].append((">" + label, target))
        neighbours[target].append(("<" + label, source))

    partners = _pair_vertices(labels, neighbours, offset)
    kept_vertices = sum(
        labels[vertex] == labels[partner] for vertex, partner in partners.items() if vertex < offset
    )
    kept_edges = sum(
        (partners.get(source, -1) - offset, label, partners.get(target, -1) - offset) in second.edges
        for source, label, target in first.edges
    )
    return len(labels) + len(edges) - 2 * (kept_vertices + kept_edges)


def _pair_vertices(labels: list[str], neighbours: _Neighbours, offset: int) -> dict[int, int]:
    """Greedily pair vertices below `offset` with those from it on, and return each one's partner.

    Vertices with the same wide surroundings are paired first, and those with only the same label last.
    """
    partners: dict[int, int] = {}

    def pair_neighbours(pending: deque[int], colours: list[int]) -> None:
        """From these paired vertices on, pair the neighbours with the same edge label and colour."""
        while pending:
            paired = pending.popleft()
            unpaired = defaultdict(list)
            for label, candidate in reversed(neighbours[partners[paired]]):
                if candidate not in partners:
                    unpaired[label, colours[candidate]].append(candidate)
            if not unpaired:
                continue
            for label, vertex in neighbours[paired]:
                candidates = unpaired.get((label, colours[vertex]))
                while candidates and vertex not in partners:
                    candidate = candidates.pop()
                    if candidate not in partners:
                        partners[vertex] = candidate
                        partners[candidate] = vertex
                        pending.append(vertex)

    for colours in reversed(_colourings(labels, neighbours)):
        pair_neighbours(deque(vertex for vertex in partners if vertex < offset), colours)
        by_colour = defaultdict(list)
        for candidate in reversed(range(offset, len(labels))):
            by_colour[colours[candidate]].append(candidate)
        for vertex in range(offset):
            candidates = by_colour[colours[vertex]]
            while candidates and vertex not in partners:
                candidate = candidates.pop()
                if candidate not in partners:
                    partners[vertex] = candidate
                    partners[candidate] = vertex
                    pair_neighbours(deque([vertex]), colours)
    one_colour = [0] * len(labels)  # pairing vertices with different labels can still keep their edges
    pair_neighbours(deque(vertex for vertex in partners if vertex < offset), one_colour)
    return partners


def _colourings(labels: list[str], neighbours: _Neighbours) -> list[list[int]]:
    """Weisfeiler-Leman: after round r, vertices share a colour if they look alike for r steps around."""
    colour_of: defaultdict[Any, int] = defaultdict(count().__next__)
    rounds = [[colour_of[label] for label in labels]]
    for _ in range(_COLOURING_ROUNDS):
        previous = rounds[-1]
        signatures = (
            (colour, *sorted([(label, previous[neighbour]) for label, neighbour in edges]))
            for colour, edges in zip(previous, neighbours, strict=True)
        )
        rounds.append([colour_of[signature] for signature in signatures])
    return rounds


def tree_distance(first: Node, second: Node) -> tuple[int, int]:
    """Return Zhang and Shasha's distance and the number of nodes. Large trees get a lower bound instead."""
    labels_a, leftmost_a = _postorder(first)
    labels_b, leftmost_b = _postorder(second)
    size = len(labels_a) + len(labels_b)
    keyroots_a = _keyroots(leftmost_a)
    keyroots_b = _keyroots(leftmost_b)
    if _subtree_sizes(keyroots_a, leftmost_a) * _subtree_sizes(keyroots_b, leftmost_b) > _MAX_EXACT_STEPS:
        return Indel.distance(labels_a, labels_b), size

    tree_costs = [[0] * len(labels_b) for _ in labels_a]
    for root_a, root_b in product(keyroots_a, keyroots_b):
        start_a, start_b = leftmost_a[root_a], leftmost_b[root_b]
        forest_costs = [list(range(root_b - start_b + 2))]
        for a in range(start_a, root_a + 1):
            above = forest_costs[-1]
            row = [len(forest_costs)]
            for column, b in enumerate(range(start_b, root_b + 1)):
                cost = min(above[column + 1], row[column]) + 1
                if leftmost_a[a] == start_a and leftmost_b[b] == start_b:  # both forests are whole trees
                    relabelling = 0 if labels_a[a] == labels_b[b] else 2
                    cost = min(cost, above[column] + relabelling)
                    tree_costs[a][b] = cost
                else:
                    earlier_trees = forest_costs[leftmost_a[a] - start_a][leftmost_b[b] - start_b]
                    cost = min(cost, earlier_trees + tree_costs[a][b])
                row.append(cost)
            forest_costs.append(row)
    return tree_costs[-1][-1], size


def _keyroots(leftmost: list[int]) -> list[int]:
    """Return, for each leaf, the highest node that has it as its leftmost leaf."""
    return sorted({leaf: node for node, leaf in enumerate(leftmost)}.values())


def _subtree_sizes(roots: list[int], leftmost: list[int]) -> int:
    return sum(root - leftmost[root] + 1 for root in roots)


def _postorder(root: Node) -> tuple[list[str], list[int]]:
    """Return the labels in postorder, and the index of each node's leftmost leaf."""
    labels: list[str] = []
    leftmost: list[int] = []

    def visit(node: Node) -> None:
        first_leaf = len(labels)
        for child in node.children:
            visit(child)
        labels.append(f"{node.kind} {node.text}")
        leftmost.append(first_leaf)

    visit(root)
    return labels, leftmost
