"""A program dependence graph under construction, with the definitions that reach the current point."""

from collections.abc import Iterable

Edge = tuple[int, str, int]  # from, label, to
Definitions = dict[str, frozenset[int]]  # by variable; `x.f` is one too
Value = Iterable[int] | str  # of an expression: the vertices that compute it, or a variable's name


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

    def add_vertex(self, label: str) -> int:
        self.labels.append(label)
        return len(self.labels) - 1

    def connect(self, value: Value, label: str, user: int) -> None:
        """Add an edge to the vertex `user` from each vertex that `value` comes from."""
        if isinstance(value, str):
            name = value
            value = self._definitions(self.reaching, name)
            self.reads.append((name, value, label, user))
            if name in self.reaching:
                self.flows.append((name, None))
            if self._has_fields and label != "object":  # the object as a whole depends on each stored field
                fields = (stores for path, stores in self.reaching.items() if path.startswith(f"{name}."))
                value = value.union(*fields)
        for source in value:
            self.edges.add((source, label, user))

    def define(self, name: str, vertex: int) -> None:
        self.reaching[name] = frozenset((vertex,))
        self._has_fields |= "." in name

    def merge(self, paths: list[Definitions]) -> None:
        """Join paths of control: a definition that reaches the end of any of them reaches this point."""
        first, *others = paths
        self.reaching = merged = dict(first)
        for path in others:
            for name in [name for name in {**merged, **path} if merged.get(name) is not path.get(name)]:
                merged[name] = merged.get(name, frozenset()) | path.get(name, frozenset())

    def add_loop_edges(self, before: Definitions, first_read: int) -> None:
        """Connect the definitions at a loop's end to the reads in its next iteration.

        Those are the reads from `first_read` on that the definitions from `before` the loop reached.

        """
        for name, sources, label, user in self.reads[first_read:]:
            if name in self.reaching and sources & self._definitions(before, name, create=False):
                self.connect(self.reaching[name], label, user)

    def _definitions(self, reaching: Definitions, name: str, create: bool = True) -> frozenset[int]:
        """A name that the code does not define is an input, which keeps its name."""
        if name in reaching:
            return reaching[name]
        if create and name not in self._inputs:
            self._inputs[name] = self.add_vertex(name)
        return frozenset([self._inputs[name]] if name in self._inputs else ())
