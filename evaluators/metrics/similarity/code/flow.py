"""Walks a syntax tree in the order of execution, and builds its program dependence graph.

Each operation, literal, input and definition is a vertex. A data edge leads from a value to what uses it, and
a control edge from a condition to each statement that it decides on. Local names appear in no label.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from .graph import Definitions, Graph, Value
from .languages import (
    ARGUMENT_LISTS,
    CASES,
    HANDLERS,
    LANGUAGES,
    OBJECT_FIELDS,
    SOURCE_FIELDS,
    TARGET_FIELDS,
)
from .syntax import Node

MAX_NODES = 20_000
_NOT_NAMES = ("type", "value", "right", "default_value", "size", "key")  # fields of a parameter or a pattern

Control = tuple[int, str] | None  # the condition, and its outcome


def dependences(root: Node, language: str) -> Graph:
    walk = _Walk(language)
    walk.value(root)
    return walk.graph


class _Walk:
    def __init__(self, language: str) -> None:
        self.graph, self._roles, self._methods = Graph(), LANGUAGES[language].roles, _methods(language)
        self._control: Control = None
        self._has_left = False  # by a return, a throw, a break or a continue
        self._skipped: list[Definitions] = []  # at each break and continue of the nearest loop or switch

    def value(self, node: Node) -> Value:
        return self._methods.get(node.kind, _Walk._operation)(self, node)

    def _use(self, node: Node | None, label: str, user: int) -> None:
        if node is not None:
            self.graph.connect(self.value(node), label, user)

    def _run(self, node: Node) -> None:
        control, made = self._control, self.value(node)
        if isinstance(made, str):  # a name alone, such as a lambda's result
            self.graph.connect(made, "", vertex := self.graph.vertex("value"))
            made = (vertex,)
        if control:
            self.graph.edges.update((*control, vertex) for vertex in made)

    # Expressions

    def _variable(self, node: Node) -> Value:
        return node.text

    def _operation(self, node: Node) -> Value:
        vertex = self.graph.vertex(f"{node.kind} {node.text}")
        self._operands(node.children, vertex)
        return (vertex,)

    def _operands(self, children: list[Node], user: int) -> None:
        for at, child in enumerate(children):
            role = self._roles.get(child.kind)
            if child.kind in ARGUMENT_LISTS:
                self._operands(child.children, user)
            elif role == "keyword":
                self._use(child.find("value"), child.children[0].text, user)
            elif role == "block":
                self._under((user, "body"), child)
            else:
                self.graph.connect(self.value(child), child.field or str(at), user)

    def _through(self, node: Node) -> Value:
        return self.value(node.children[0]) if len(node.children) == 1 else self._operation(node)

    def _member(self, node: Node) -> Value:
        owner, graph = node.find(*OBJECT_FIELDS), self.graph
        vertex = graph.vertex(f".{node.children[-1].text}" if node.children else ".")
        self._use(owner, "object", vertex)
        if (path := self._path(node)) in graph.reaching:
            graph.connect(str(path), "field", vertex)
        return (vertex,)

    _index = _keyword = _operation

    def _call(self, node: Node) -> Value:
        """A call is labelled with its function's name, unless that is a variable."""
        callee = node.find("function") or node
        name = (
            callee.children[-1] if self._roles.get(callee.kind) == "member" else node.find("name") or callee
        )
        owner = callee.find(*OBJECT_FIELDS) if name is not callee else None
        is_named = not name.children and (owner is not None or name.text not in self.graph.reaching)
        vertex = self.graph.vertex(f"{name.text}()" if is_named else "()")
        self._use(owner if is_named else node.find("function", "name"), "receiver", vertex)
        self._operands([child for child in node.children if child.field in ("arguments", None)], vertex)
        return (vertex,)

    def _path(self, node: Node | None) -> str | None:
        """Return the variable that a store here changes: `x` for `x[i]`, and `x.f` for `x.f.g`."""
        role = node and self._roles.get(node.kind)
        if node is None or role not in ("member", "index"):
            return node.text if node and role == "variable" else None
        owner = node.find(*OBJECT_FIELDS)
        path = self._path(owner)
        return (
            f"{path}.{node.children[-1].text}"
            if role == "member" and owner and not owner.children and path
            else path
        )

    # Definitions

    def _assign(self, node: Node) -> Value:
        target = node.find(*TARGET_FIELDS) or next(iter(node.children), None)
        source = node.find(*SOURCE_FIELDS) or next((c for c in node.children[1:] if c.field is None), None)
        if target is None:
            return self._operation(node)
        operator = node.text if node.text not in ("=", ":=", "") else ""
        return self._store(target, [("left", target)] * bool(operator) + [("value", source)], operator or "=")

    def _update(self, node: Node) -> Value:
        if node.text not in ("++", "--") or not node.children:
            return self._operation(node)
        return self._store(node.children[0], [("left", node.children[0])], node.text)

    def _alias(self, node: Node) -> Value:
        return self._store(node.children[-1], [("value", node.children[0])], "as")

    def _declare(self, node: Node) -> Value:
        vertex = self.graph.vertex(node.kind)
        for child in node.children:
            if child.field in TARGET_FIELDS and self._roles.get(child.kind) != "assign":
                self.graph.connect(self._store(child, [], "="), "name", vertex)
            else:
                self._use(child, child.field or "", vertex)
        return (vertex,)

    def _store(self, target: Node, sources: list[tuple[str, Node | None]], label: str) -> tuple[int]:
        graph = self.graph
        vertex, first_read = graph.vertex(label), len(graph.reads)
        for role, source in sources:
            self._use(source, role, vertex)
        read = dict.fromkeys(name for name, _, role, _ in graph.reads[first_read:] if role != "type")
        places = list(self._places(target))
        for at, place in enumerate(places):
            own = vertex
            if len(places) > 1:
                graph.connect((vertex,), str(at), own := graph.vertex("part"))
            if place.children:
                self._use(place, "target", own)
            if name := self._path(place):
                graph.flows += [(name, source) for source in read]
                graph.define(name, own)
        return (vertex,)

    def _places(self, pattern: Node) -> Iterator[Node]:
        """Yield the variables, members and elements that a pattern or a parameter binds."""
        if self._roles.get(pattern.kind) in ("variable", "member", "index"):
            yield pattern
        else:
            for child in pattern.children:
                if child.field not in _NOT_NAMES or pattern.kind == "pair_pattern":
                    yield from self._places(child)

    def _function(self, node: Node) -> Value:
        graph, parameters, head = self.graph, node.find("parameters", "parameter"), node
        while parameters is None and (inner := head.find("declarator") or _wrapped(head, node)):  # C++
            head, parameters = inner, inner.find("parameters")
        name = node.find("name") or (head.find("declarator") if head is not node else None)
        vertex = graph.vertex(f"function {_spelling(name) if name else ''}")
        outer, skipped, graph.reaching = graph.reaching, self._skipped, dict(graph.reaching)
        listed = [] if parameters is None else parameters.children or [parameters]
        for at, parameter in enumerate(listed):
            for place in self._places(parameter):
                graph.connect((vertex,), str(at), own := graph.vertex("parameter"))
                graph.define(place.text, own)
                for child in parameter.children:
                    self._use(child if child.field in _NOT_NAMES else None, child.field or "", own)
        body, self._skipped = node.find("body"), []
        self._operands(
            [
                c
                for c in node.children
                if c.field not in ("name", "parameters", "parameter", "declarator", "body")
            ],
            vertex,
        )
        if body:
            self._under((vertex, "body"), body)
        graph.reaching, self._skipped = outer, skipped
        return (vertex,)

    def _type(self, node: Node) -> Value:
        name = node.find("name")
        vertex = self.graph.vertex(f"class {_spelling(name) if name else ''}")
        self._operands([child for child in node.children if child is not name], vertex)
        return (vertex,)

    # Control

    def _block(self, node: Node) -> Value:
        for child in node.children:
            self._run(child)
        return ()

    def _statement(self, node: Node) -> Value:
        """A method whose result nobody uses is called to change its object."""
        if len(node.children) != 1:
            return self._block(node)
        made, call = self.value(node.children[0]), node.children[0]
        callee = call.find("function") or call
        if self._roles.get(call.kind) == "call" and (changed := self._path(callee.find(*OBJECT_FIELDS))):
            self.graph.define(changed, next(iter(map(int, made))))
        return made

    def _scope(self, node: Node) -> Value:
        self._block(node)
        return (self.graph.vertex(node.kind),)

    def _under(self, control: Control, *statements: Node) -> bool:
        """Run the statements as that outcome decides, and return whether control runs off their end."""
        outer, self._control, self._has_left = self._control, control, False
        for statement in statements:
            self._run(statement)
        goes_on, self._control, self._has_left = not self._has_left, outer, False
        return goes_on

    def _either(self, vertex: int, arms: list[tuple[str, list[Node]]]) -> Value:
        graph, before, ways = self.graph, self.graph.reaching, {}
        for outcome, statements in arms:
            graph.reaching = dict(before)
            if self._under((vertex, outcome), *statements):
                ways[outcome] = graph.reaching
        graph.merge(list(ways.values()) or [before])
        self._has_left = not ways
        if ways and len(ways) < len(arms):  # what follows runs only if no other arm left
            self._control = (vertex, " ".join(ways))
        return (vertex,)

    def _branch(self, node: Node) -> Value:
        condition, arms = (
            node.find("condition"),
            [child for child in node.children if child.field != "condition"],
        )
        if condition is None:  # Python's `a if c else b`
            condition = arms.pop(1) if len(arms) > 1 else None
        vertex = self.graph.vertex("if")
        self._use(condition, "condition", vertex)
        if len(arms) > 2:  # Python lists each elif beside the if
            arms[1:] = [arms[1]._replace(children=arms[1].children + arms[2:])]
        return self._either(vertex, [("true", arms[:1]), ("false", arms[1:])])

    def _cases(self, node: Node) -> Value:
        body, vertex = node.find("body") or node, self.graph.vertex("switch")
        cases = [child for child in body.children if child.kind in CASES]
        self._operands([c for c in node.children if c is not body and c.kind not in CASES], vertex)
        control, skipped, self._skipped = self._control, self._skipped, []
        self._either(
            vertex, [*((f"case {at}", case.children) for at, case in enumerate(cases)), ("none", [])]
        )
        self.graph.merge([self.graph.reaching, *self._skipped])
        self._control, self._skipped = control, skipped
        return (vertex,)

    def _attempt(self, node: Node) -> Value:
        """A handler may start from anywhere in the body."""
        graph, vertex, before = self.graph, self.graph.vertex("try"), dict(self.graph.reaching)
        handlers = [child for child in node.children if child.kind in HANDLERS]
        last = [child for child in node.children if child.kind == "finally_clause"]
        self._under(
            (vertex, "body"), *(c for c in node.children if c.kind not in {*HANDLERS, "finally_clause"})
        )
        if handlers:
            graph.merge([graph.reaching, before])
        self._either(vertex, [*((f"catch {at}", [each]) for at, each in enumerate(handlers)), ("none", [])])
        for clause in last:
            self._run(clause)
        return (vertex,)

    def _repeating(self, vertex: int, start: Callable[[], Any], statements: list[Node]) -> Value:
        graph, skipped, self._skipped = self.graph, self._skipped, []
        before, first_read = dict(graph.reaching), len(graph.reads)
        start()
        self._under((vertex, "true"), *statements)
        graph.merge([graph.reaching, *self._skipped])
        graph.repeat(before, first_read)
        graph.merge([graph.reaching, before])
        self._skipped = skipped
        return (vertex,)

    def _loop(self, node: Node) -> Value:
        vertex, condition = self.graph.vertex("loop"), node.find("condition")
        first = [child for child in node.children if child.field in ("init", "initializer")]
        for child in first:
            self._run(child)
        rest = [child for child in node.children if child.field not in ("init", "initializer", "condition")]
        rest.sort(key=lambda child: child.field != "body")
        if node.kind == "do_statement":
            return self._repeating(vertex, lambda: None, [*rest, *filter(None, [condition])])
        return self._repeating(vertex, lambda: self._use(condition, "condition", vertex), rest)

    def _each(self, node: Node) -> Value:
        target = node.find(*TARGET_FIELDS)
        if target is None:
            return self._operation(node)
        (vertex,) = self._store(target, [("value", node.find(*SOURCE_FIELDS))], "for")
        return self._repeating(
            vertex, lambda: None, [c for c in node.children if c.field in ("body", "alternative")]
        )

    def _comprehension(self, node: Node) -> Value:
        graph, vertex = self.graph, self.graph.vertex(node.kind)
        outer, graph.reaching = graph.reaching, dict(graph.reaching)
        for clause in node.children[1:]:
            graph.connect(self._each(clause), "clause", vertex)
        self._use(node.find("body"), "body", vertex)
        graph.reaching = outer
        return (vertex,)

    def _leave(self, node: Node) -> Value:
        made, self._has_left = self._operation(node), True
        return made

    def _skip(self, node: Node) -> Value:
        self._skipped.append(dict(self.graph.reaching))
        return self._leave(node)

    def _goto(self, node: Node) -> Value:
        self.graph.has_goto = True
        return self._operation(node)


@cache
def _methods(language: str) -> dict[str, Callable[[_Walk, Node], Value]]:
    return {kind: getattr(_Walk, f"_{role}") for kind, role in LANGUAGES[language].roles.items()}


def _wrapped(head: Node, function: Node) -> Node | None:
    """The declarator of a function that returns a reference holds the next one in no field."""
    return head.children[0] if head is not function and head.children else None


def _spelling(name: Node) -> str:
    return name.text + " ".join(map(_spelling, name.children))
