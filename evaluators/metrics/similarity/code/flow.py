"""Walks a syntax tree in the order of execution, and builds its program dependence graph.

Each operation, literal, input and definition is a vertex. A data edge leads from a value to what uses it, and
a control edge from a condition to each statement that it decides on. Local names appear in no label.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import cast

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

MAX_NODES = 20_000  # a larger tree gets no graph
_SIGNATURE_AND_BODY = ("name", "parameters", "parameter", "declarator", "body")
_NON_BINDING_FIELDS = (
    "type",
    "value",
    "right",
    "default_value",
    "size",
    "key",
)  # fields of a parameter or a pattern

Control = tuple[int, str] | None  # the condition, and its outcome


def dependence_graph(root: Node, language: str) -> Graph:
    builder = _GraphBuilder(language)
    builder.visit(root)
    return builder.graph


class _GraphBuilder:
    """Has a method `_<role>` for each role in languages.py, which adds a node and returns its value."""

    def __init__(self, language: str) -> None:
        self.graph = Graph()
        self._roles = LANGUAGES[language].roles
        self._methods = _methods(language)
        self._control: Control = None
        self._has_exited = False  # by a return, a throw, a break or a continue
        self._jumps: list[Definitions] = []  # at each break and continue of the nearest loop or switch

    def visit(self, node: Node) -> Value:
        return self._methods.get(node.kind, _GraphBuilder._operation)(self, node)

    def _use(self, node: Node | None, label: str, user: int) -> None:
        """Add an expression, with a data edge from its value to the vertex `user`."""
        if node is not None:
            self.graph.connect(self.visit(node), label, user)

    def _run(self, node: Node) -> None:
        """Add a statement, with a control edge from the condition that it runs under."""
        control = self._control  # the statement may change it for those that follow
        value = self.visit(node)
        if isinstance(value, str):  # a name alone, such as a lambda's result
            vertex = self.graph.add_vertex("value")
            self.graph.connect(value, "", vertex)
            value = (vertex,)
        if control:
            self.graph.edges.update((*control, vertex) for vertex in value)

    # Expressions

    def _variable(self, node: Node) -> Value:
        return node.text

    def _operation(self, node: Node) -> Value:
        vertex = self.graph.add_vertex(f"{node.kind} {node.text}")
        self._operands(node.children, vertex)
        return (vertex,)

    def _operands(self, children: list[Node], user: int) -> None:
        for index, child in enumerate(children):
            role = self._roles.get(child.kind)
            if child.kind in ARGUMENT_LISTS:
                self._operands(child.children, user)
            elif role == "keyword":
                self._use(child.find("value"), child.children[0].text, user)
            elif role == "block":
                self._run_under((user, "body"), child)
            else:
                self.graph.connect(self.visit(child), child.field or str(index), user)

    def _transparent(self, node: Node) -> Value:
        return self.visit(node.children[0]) if len(node.children) == 1 else self._operation(node)

    def _member(self, node: Node) -> Value:
        graph = self.graph
        vertex = graph.add_vertex(f".{node.children[-1].text}" if node.children else ".")
        self._use(node.find(*OBJECT_FIELDS), "object", vertex)
        path = self._path(node)
        if path in graph.reaching:
            graph.connect(path, "field", vertex)
        return (vertex,)

    _index = _keyword = _operation

    def _call(self, node: Node) -> Value:
        """A call is labelled with its function's name, unless that is a variable."""
        callee = node.find("function") or node
        is_method = self._roles.get(callee.kind) == "member"
        name = callee.children[-1] if is_method else node.find("name") or callee
        owner = callee.find(*OBJECT_FIELDS) if name is not callee else None
        is_named = not name.children and (owner is not None or name.text not in self.graph.reaching)
        vertex = self.graph.add_vertex(f"{name.text}()" if is_named else "()")
        self._use(owner if is_named else node.find("function", "name"), "receiver", vertex)
        self._operands([child for child in node.children if child.field in ("arguments", None)], vertex)
        return (vertex,)

    def _path(self, node: Node | None) -> str | None:
        """Return the variable that a store here changes: `x` for `x[i]`, and `x.f` for `x.f.g`."""
        if node is None:
            return None
        role = self._roles.get(node.kind)
        if role == "variable":
            return node.text
        if role not in ("member", "index"):
            return None
        owner = node.find(*OBJECT_FIELDS)
        path = self._path(owner)
        if path and role == "member" and owner and not owner.children:
            return f"{path}.{node.children[-1].text}"
        return path

    # Definitions

    def _assign(self, node: Node) -> Value:
        if not node.children:
            return self._operation(node)
        target = node.find(*TARGET_FIELDS) or node.children[0]
        source = node.find(*SOURCE_FIELDS)
        if source is None:
            source = next((child for child in node.children[1:] if child.field is None), None)
        if node.text in ("=", ":=", ""):
            return self._store(target, [("value", source)], "=")
        return self._store(target, [("left", target), ("value", source)], node.text)  # such as +=

    def _update(self, node: Node) -> Value:
        if node.text not in ("++", "--") or not node.children:
            return self._operation(node)
        return self._store(node.children[0], [("left", node.children[0])], node.text)

    def _alias(self, node: Node) -> Value:
        return self._store(node.children[-1], [("value", node.children[0])], "as")

    def _declare(self, node: Node) -> Value:
        vertex = self.graph.add_vertex(node.kind)
        for child in node.children:
            if child.field in TARGET_FIELDS and self._roles.get(child.kind) != "assign":
                self.graph.connect(self._store(child, [], "="), "name", vertex)
            else:
                self._use(child, child.field or "", vertex)
        return (vertex,)

    def _store(self, target: Node, sources: list[tuple[str, Node | None]], label: str) -> tuple[int]:
        """Add a vertex that reads `sources`, each with its edge label, and defines what `target` binds."""
        graph = self.graph
        vertex = graph.add_vertex(label)
        first_read = len(graph.reads)
        for edge_label, source in sources:
            self._use(source, edge_label, vertex)
        reads = graph.reads[first_read:]
        read_names = dict.fromkeys(name for name, _, edge_label, _ in reads if edge_label != "type")
        bound_nodes = list(self._bound_nodes(target))
        for index, bound in enumerate(bound_nodes):
            definition = vertex
            if len(bound_nodes) > 1:  # unpacking
                definition = graph.add_vertex("part")
                graph.connect((vertex,), str(index), definition)
            if bound.children:
                self._use(bound, "target", definition)
            if name := self._path(bound):
                graph.flows += [(name, read_name) for read_name in read_names]
                graph.define(name, definition)
        return (vertex,)

    def _bound_nodes(self, pattern: Node) -> Iterator[Node]:
        """Yield the variables, members and elements that a pattern or a parameter binds."""
        if self._roles.get(pattern.kind) in ("variable", "member", "index"):
            yield pattern
        else:
            for child in pattern.children:
                if child.field not in _NON_BINDING_FIELDS or pattern.kind == "pair_pattern":
                    yield from self._bound_nodes(child)

    def _function(self, node: Node) -> Value:
        graph = self.graph
        name, parameters = _signature(node)
        vertex = graph.add_vertex(f"function {_spelling(name) if name else ''}")
        outer_definitions = graph.reaching
        outer_jumps = self._jumps
        graph.reaching = dict(outer_definitions)
        for index, parameter in enumerate(parameters):
            self._define_parameter(parameter, index, vertex)
        self._jumps = []
        self._operands([child for child in node.children if child.field not in _SIGNATURE_AND_BODY], vertex)
        if body := node.find("body"):
            self._run_under((vertex, "body"), body)
        graph.reaching = outer_definitions
        self._jumps = outer_jumps
        return (vertex,)

    def _define_parameter(self, parameter: Node, index: int, function: int) -> None:
        for bound in self._bound_nodes(parameter):
            definition = self.graph.add_vertex("parameter")
            self.graph.connect((function,), str(index), definition)
            self.graph.define(bound.text, definition)
            for child in parameter.children:
                if child.field in _NON_BINDING_FIELDS:  # its type or its default
                    self._use(child, child.field, definition)

    def _class(self, node: Node) -> Value:
        name = node.find("name")
        vertex = self.graph.add_vertex(f"class {_spelling(name) if name else ''}")
        self._operands([child for child in node.children if child is not name], vertex)
        return (vertex,)

    # Control

    def _block(self, node: Node) -> Value:
        for child in node.children:
            self._run(child)
        return ()

    def _statement(self, node: Node) -> Value:
        if len(node.children) != 1:
            return self._block(node)
        [expression] = node.children
        value = self.visit(expression)
        # A method whose result is not used is taken to change its object.
        if self._roles.get(expression.kind) == "call":
            callee = expression.find("function") or expression
            if changed := self._path(callee.find(*OBJECT_FIELDS)):
                (call_vertex,) = cast(tuple[int], value)
                self.graph.define(changed, call_vertex)
        return value

    def _scope(self, node: Node) -> Value:
        self._block(node)
        return (self.graph.add_vertex(node.kind),)

    def _run_under(self, control: Control, *statements: Node) -> bool:
        """Add statements that run under this condition, and return whether control reaches their end."""
        outer_control = self._control
        self._control = control
        self._has_exited = False
        for statement in statements:
            self._run(statement)
        falls_through = not self._has_exited
        self._control = outer_control
        self._has_exited = False
        return falls_through

    def _run_arms(self, vertex: int, arms: list[tuple[str, list[Node]]]) -> Value:
        """Add a branch's arms, each an outcome and its statements, and merge their definitions."""
        graph = self.graph
        before = graph.reaching
        falling_through = {}  # the definitions at the end of each arm that does not exit
        for outcome, statements in arms:
            graph.reaching = dict(before)
            if self._run_under((vertex, outcome), *statements):
                falling_through[outcome] = graph.reaching
        graph.merge(list(falling_through.values()) or [before])
        self._has_exited = not falling_through
        if 0 < len(falling_through) < len(arms):  # what follows runs only after these outcomes
            self._control = (vertex, " ".join(falling_through))
        return (vertex,)

    def _branch(self, node: Node) -> Value:
        condition = node.find("condition")
        arms = [child for child in node.children if child.field != "condition"]
        if condition is None and len(arms) > 1:  # Python's `a if c else b`
            condition = arms.pop(1)
        vertex = self.graph.add_vertex("if")
        self._use(condition, "condition", vertex)
        if len(arms) > 2:  # Python lists each elif beside the if
            arms[1:] = [arms[1]._replace(children=arms[1].children + arms[2:])]
        return self._run_arms(vertex, [("true", arms[:1]), ("false", arms[1:])])

    def _switch(self, node: Node) -> Value:
        vertex = self.graph.add_vertex("switch")
        body = node.find("body") or node
        cases = [child for child in body.children if child.kind in CASES]
        self._operands(
            [child for child in node.children if child is not body and child.kind not in CASES], vertex
        )
        outer_control = self._control
        outer_jumps = self._jumps
        self._jumps = []
        arms = [(f"case {index}", case.children) for index, case in enumerate(cases)]
        self._run_arms(vertex, [*arms, ("none", [])])
        self.graph.merge([self.graph.reaching, *self._jumps])
        self._control = outer_control
        self._jumps = outer_jumps
        return (vertex,)

    def _try(self, node: Node) -> Value:
        graph = self.graph
        vertex = graph.add_vertex("try")
        before = dict(graph.reaching)
        handlers = [child for child in node.children if child.kind in HANDLERS]
        finally_clauses = [child for child in node.children if child.kind == "finally_clause"]
        body = [
            child for child in node.children if child.kind not in HANDLERS and child.kind != "finally_clause"
        ]
        self._run_under((vertex, "body"), *body)
        if handlers:  # a handler may start from anywhere in the body
            graph.merge([graph.reaching, before])
        arms = [(f"catch {index}", [handler]) for index, handler in enumerate(handlers)]
        self._run_arms(vertex, [*arms, ("none", [])])
        for clause in finally_clauses:
            self._run(clause)
        return (vertex,)

    def _run_loop(self, vertex: int, condition: Node | None, body: list[Node]) -> Value:
        """Add a loop that tests its condition, if it has one, before each iteration."""
        graph = self.graph
        outer_jumps = self._jumps
        self._jumps = []
        before = dict(graph.reaching)
        first_read = len(graph.reads)
        self._use(condition, "condition", vertex)
        self._run_under((vertex, "true"), *body)
        graph.merge([graph.reaching, *self._jumps])
        graph.add_loop_edges(before, first_read)
        graph.merge([graph.reaching, before])
        self._jumps = outer_jumps
        return (vertex,)

    def _loop(self, node: Node) -> Value:
        vertex = self.graph.add_vertex("loop")
        condition = node.find("condition")
        for child in node.children:
            if child.field in ("init", "initializer"):
                self._run(child)
        body = [child for child in node.children if child.field not in ("init", "initializer", "condition")]
        body.sort(key=lambda child: child.field != "body")  # a for loop's update runs after its body
        if node.kind == "do_statement" and condition:
            return self._run_loop(vertex, None, [*body, condition])
        return self._run_loop(vertex, condition, body)

    def _for_each(self, node: Node) -> Value:
        target = node.find(*TARGET_FIELDS)
        if target is None:
            return self._operation(node)
        (vertex,) = self._store(target, [("value", node.find(*SOURCE_FIELDS))], "for")
        body = [child for child in node.children if child.field in ("body", "alternative")]
        return self._run_loop(vertex, None, body)

    def _comprehension(self, node: Node) -> Value:
        graph = self.graph
        vertex = graph.add_vertex(node.kind)
        outer_definitions = graph.reaching
        graph.reaching = dict(outer_definitions)
        for clause in node.children[1:]:
            graph.connect(self._for_each(clause), "clause", vertex)
        self._use(node.find("body"), "body", vertex)
        graph.reaching = outer_definitions
        return (vertex,)

    def _exit(self, node: Node) -> Value:
        value = self._operation(node)
        self._has_exited = True
        return value

    def _break(self, node: Node) -> Value:
        self._jumps.append(dict(self.graph.reaching))
        return self._exit(node)

    def _goto(self, node: Node) -> Value:
        self.graph.has_goto = True
        return self._operation(node)


@cache
def _methods(language: str) -> dict[str, Callable[[_GraphBuilder, Node], Value]]:
    return {kind: getattr(_GraphBuilder, f"_{role}") for kind, role in LANGUAGES[language].roles.items()}


def _signature(function: Node) -> tuple[Node | None, list[Node]]:
    """Return a function's name and its parameters. C++ keeps both inside nested declarators."""
    parameters = function.find("parameters", "parameter")
    declarator = function
    while parameters is None:
        inner = declarator.find("declarator")
        if inner is None and declarator is not function and declarator.children:
            inner = declarator.children[0]  # that of a returned reference holds the next one in no field
        if inner is None:
            break
        declarator = inner
        parameters = inner.find("parameters")
    name = function.find("name")
    if name is None and declarator is not function:
        name = declarator.find("declarator")
    if parameters is None:
        return name, []
    return name, parameters.children or [parameters]


def _spelling(name: Node) -> str:
    return name.text + " ".join(map(_spelling, name.children))
