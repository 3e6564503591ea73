"""All that the code metrics know of one program, worked out once and only as far as it is asked for."""

from collections import Counter
from functools import cached_property, lru_cache

from .flow import MAX_NODES, dependences
from .graph import Graph
from .syntax import Node, parse


class Analysis:
    def __init__(self, code: str, language: str) -> None:
        self.syntax, self._language = parse(code, language), language

    @cached_property
    def graph(self) -> Graph | None:
        if self.syntax is None or self.syntax.size > MAX_NODES:
            return None
        return dependences(self.syntax.root, self._language)

    @cached_property
    def subtrees(self) -> Counter[str]:
        """The shape of each node that has children, with its operators and without names or literals."""
        shapes: list[str] = []
        if self.syntax and self.syntax.root.children:
            _shape(self.syntax.root, shapes)
        return Counter(shapes)

    @cached_property
    def data_flow(self) -> Counter[tuple[int, int | None]]:
        """Variables are numbered as they first take part, so that their names do not matter."""
        numbers: dict[str, int] = {}
        return Counter(
            (
                numbers.setdefault(name, len(numbers)),
                None if source is None else numbers.setdefault(source, len(numbers)),
            )
            for name, source in (self.graph.flows if self.graph else ())
        )


def _shape(node: Node, shapes: list[str]) -> str:
    inner = [_shape(child, shapes) if child.children else child.kind for child in node.children]
    shapes.append(shape := f"({node.kind} {node.text} {' '.join(inner)})")
    return shape


analyse = lru_cache(maxsize=1024)(Analysis)
