"""A program's syntax tree, subtrees and data flow, each computed when a metric first needs it."""

from collections import Counter
from functools import cached_property, lru_cache

from .flow import MAX_NODES, dependence_graph
from .graph import Graph
from .syntax import Node, parse


class Analysis:
    def __init__(self, code: str, language: str) -> None:
        self.syntax = parse(code, language)
        self._language = language

    @cached_property
    def graph(self) -> Graph | None:
        if self.syntax is None or self.syntax.size > MAX_NODES:
            return None
        return dependence_graph(self.syntax.root, self._language)

    @cached_property
    def subtrees(self) -> Counter[str]:
        """The shape of each node that has children, with its operators and without names or literals."""
        shapes: list[str] = []
        if self.syntax and self.syntax.root.children:
            _collect_shapes(self.syntax.root, shapes)
        return Counter(shapes)

    @cached_property
    def data_flow(self) -> Counter[tuple[int, int | None]]:
        """The graph's flows, with variables numbered in order of appearance so that names do not matter."""
        if self.graph is None:
            return Counter()
        numbers: dict[str, int] = {}
        flows = []
        for variable, source in self.graph.flows:
            variable_number = numbers.setdefault(variable, len(numbers))
            source_number = None if source is None else numbers.setdefault(source, len(numbers))
            flows.append((variable_number, source_number))
        return Counter(flows)


def _collect_shapes(node: Node, shapes: list[str]) -> str:
    """Append the shape of each subtree to `shapes`, and return that of `node`."""
    children = [_collect_shapes(child, shapes) if child.children else child.kind for child in node.children]
    shape = f"({node.kind} {node.text} {' '.join(children)})"
    shapes.append(shape)
    return shape


analyse = lru_cache(maxsize=1024)(Analysis)
