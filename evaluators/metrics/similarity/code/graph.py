"""A program dependence graph as it is built: its vertices and edges, and which definitions reach here."""

from collections.abc import Iterable

Edge = tuple[int, str, int]  # from, label, to
Definitions = dict[str, frozenset[int]]  # by variable; `x.f` is one too
Value = Iterable[int] | str  # the vertices that give it, or the variable that holds it


class Graph:
    def __init__(self) -> None:
        self.labels: list[str] = []
        self.edges: set[Edge] = set()
        # For CodeBLEU, in order: (variable, variable it is computed from), and (variable, None) for a use.
        self.flows: list[tuple[str, str | None]] = []
        self.has_goto = False
        self.reaching: Definitions = {}
        self.reads: list[tuple[str, frozenset[int], str, int]] = []  # variable, definitions, edge label, user
        self._has_fields = False
        self._inputs: dict[str, int] = {}

    def vertex(self, label: str) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def connect(self, value: Value, label: str, user: int) -> None:
        if isinstance(value, str):
            name, value = value, self._definitions(self.reaching, value)
            self.reads.append((name, value, label, user))
            if name in self.reaching:
                self.flows.append((name, None))
            if self._has_fields and label != "object":  # the object as a whole depends on each stored field
                value = value.union(*(v for path, v in self.reaching.items() if path.startswith(f"{name}.")))
        for source in value:
            self.edges.add((source, label, user))

    def define(self, name: str, vertex: int) -> None:
        self.reaching[name] = frozenset((vertex,))
        self._has_fields |= "." in name

    def merge(self, ways: list[Definitions]) -> None:
        """Control arrives here by any of these ways."""
        first, *others = ways
        self.reaching = merged = dict(first)
        for way in others:
            for name in [name for name in {**merged, **way} if merged.get(name) is not way.get(name)]:
                merged[name] = merged.get(name, frozenset()) | way.get(name, frozenset())

    def repeat(self, before: Definitions, first_read: int) -> None:
        """A loop's last definitions reach each of its reads that those from before the loop reach."""
        for name, sources, label, user in self.reads[first_read:]:
            if name in self.reaching and sources & self._definitions(before, name, create=False):
                self.connect(self.reaching[name], label, user)

    def _definitions(self, reaching: Definitions, name: str, create: bool = True) -> frozenset[int]:
        """A name that the code does not define is an input, which keeps its name."""
        if name in reaching:
            return reaching[name]
        if create and name not in self._inputs:
            self._inputs[name] = self.vertex(name)
        return frozenset([self._inputs[name]] if name in self._inputs else ())
