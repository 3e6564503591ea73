"""Rewrites tests so that they reject values that equal everything, and report each check that runs."""

import ast
import builtins

from .syntax import DEFINITIONS

# What the rewritten tests call; suites.py provides them.
GUARD = "__guard__"  # around a call that may be of the sample
GUARD_EXPECTED = "__guard_expected__"  # around any other value, which may be a wildcard of the tests
CHECKED = "__checked__"  # around a check
STOP = "__stop__"  # in place of the tests' `exit`
FINISHED = "__finished__"  # at the end of a test function

_MAX_VISITED_ELEMENTS = 50  # a longer list is a table of data, and is slow to walk
_EXITS = frozenset({"sys.exit", "os._exit", "exit", "quit", "SystemExit"})
_CHECKING_CALLS = frozenset({"raises", "warns", "deprecated_call", "RaisesGroup", "fail"})
_CATCHING_CALLS = ("raises", "warns", "deprecated_call", "suppress", "assertraises", "assertwarns")
_MAY_RAISE = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In)
_PREDICATES = frozenset(
    {"isinstance", "math.isclose", "numpy.isclose", "numpy.allclose", "numpy.array_equal"}
)


class Instrumenter(ast.NodeTransformer):
    """Also collects the tests' names and imports, since a second pass over long tests would be slow."""

    def __init__(self, entry_point: str, test_names: frozenset[str]) -> None:
        """`test_names` are those that the tests bind. Give them only if the tests have wildcards."""
        self._entry_point = entry_point
        self._test_names = test_names
        self._branch_depth = 0  # `if` and `try` statements around the current node
        self._failures = 0  # statements that fail whenever they are reached
        self._run_for_effect: set[ast.stmt] = (
            set()
        )  # statements that are there for what they raise or warn of
        self.checks = 0
        self.names: set[str] = set()  # that the tests read
        self.imported: dict[str, str] = {}  # the dotted name behind each name that an import binds
        self.required_modules: list[str] = []  # imported with no `if` or `try` around

    def dotted_name(self, node: ast.expr) -> str:
        """Return the full name of an expression, such as `unittest.main`, however it was imported."""
        if isinstance(node, ast.Name):
            return self.imported.get(node.id, node.id)
        return f"{self.dotted_name(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else ""

    def visit_Import(self, node: ast.Import) -> ast.stmt:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self.imported[alias.asname or package] = alias.name if alias.asname else package
            self._require(package)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        for alias in node.names:
            name = alias.asname or alias.name
            self.imported[f"{node.module}.*" if name == "*" else name] = f"{node.module}.{alias.name}"
        self._require((node.module or "").partition(".")[0])
        return node

    def _require(self, package: str) -> None:
        if package and not self._branch_depth:
            self.required_modules.append(package)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        self.checks += 1
        if isinstance(node.test, ast.Constant) and not node.test.value:
            self._failures += 1
        self.generic_visit(node)
        node.test = _call(CHECKED, node.test)
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        expression = node.value
        if isinstance(expression, ast.Tuple) and len(expression.elts) == 2:  # a comparison and its message
            expression = expression.elts[0]
        if self._is_bare_assertion(expression) and node not in self._run_for_effect:
            return self.visit_Assert(ast.copy_location(ast.Assert(expression), node))
        if isinstance(expression, ast.Call) and self.dotted_name(expression.func) == "unittest.main":
            return ast.copy_location(ast.Pass(), node)  # it would exit, and suites.py runs the cases
        return self.generic_visit(node)

    def _is_bare_assertion(self, node: ast.expr) -> bool:
        """Whether the expression has no use as a statement, unless it was meant to be asserted."""
        if isinstance(node, ast.BoolOp):
            return all(map(self._is_bare_assertion, node.values))
        if isinstance(node, ast.Call):
            dotted = self.dotted_name(node.func)
            if dotted.rpartition(".")[2] in ("all", "any"):
                return any(isinstance(part, ast.Compare) for part in ast.walk(node))
            return dotted in _PREDICATES
        return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and type(node.op) is ast.Not)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self._failures += 1
        return self.generic_visit(node)

    def _visit_branches(self, node: ast.stmt) -> list[ast.AST]:
        """`if wrong: raise` is a check, though a right program reaches no assert in it."""
        failures = self._failures
        self._branch_depth += 1
        self.generic_visit(node)
        self._branch_depth -= 1
        if self._failures == failures:
            return [node]
        self.checks += 1
        mark = _call(CHECKED, ast.copy_location(ast.Constant(None), node))
        return [ast.copy_location(ast.Expr(mark), node), node]

    visit_If = visit_Match = _visit_branches

    def _visit_try(self, node: ast.Try | ast.TryStar) -> list[ast.AST]:
        """As an assert, a bare `a < b` would raise the very error that the tests look for."""
        if node.handlers:
            for part in node.body:
                match part:
                    case ast.Expr(ast.Compare(ops=[operator])) if isinstance(operator, _MAY_RAISE):
                        self._run_for_effect.add(part)
        return self._visit_branches(node)

    visit_Try = visit_TryStar = _visit_try

    def visit_With(self, node: ast.With) -> ast.AST:
        calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        names = [self.dotted_name(call.func).rpartition(".")[2].lower() for call in calls]
        if any(name.startswith(_CATCHING_CALLS) for name in names):
            self._run_for_effect.update(node.body)
        return self.generic_visit(node)

    def _visit_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        failures = self._failures  # a branch that only defines a function does not run what is in it
        if node.name == "check" or node.name.startswith("test"):
            last = node.body[-1]
            if isinstance(last, ast.Return) and last.value and self._is_bare_assertion(last.value):
                self.checks += 1
        self.generic_visit(node)
        self._failures = failures
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = _visit_function

    def visit_Call(self, node: ast.Call) -> ast.expr:
        dotted = self.dotted_name(node.func)
        if dotted == "pytest.main":
            return ast.copy_location(ast.Constant(0), node)  # suites.py runs pytest
        if dotted == "unittest.main" and all(keyword.arg != "exit" for keyword in node.keywords):
            return ast.copy_location(ast.Constant(None), node)  # as in `sys.exit(unittest.main())`
        calls_sample = isinstance(node.func, ast.Name) and node.func.id not in self._test_names
        self.generic_visit(node)
        owner, _, name = dotted.rpartition(".")
        if owner == "solution":
            self.names.add(name)
        if dotted in _EXITS and dotted != self._entry_point:
            return self._stop(node)
        # One without a dot is the tests' own function, which has the real check inside.
        if "." in dotted and (name.startswith("assert") or name in _CHECKING_CALLS):
            self.checks += 1
            if name == "fail":
                self._failures += 1
            node.func = _call(CHECKED, node.func)
            node.args = list(map(self._guarded_operand, node.args))
        return _call(GUARD if calls_sample else GUARD_EXPECTED, node)

    def _stop(self, node: ast.Call) -> ast.expr:
        """Redirect the tests' `exit`, whose status is their result. The sample's stays an early exit."""
        node.func = ast.copy_location(ast.Name(STOP, ast.Load()), node)
        if node.args and isinstance(node.args[0], ast.Constant):
            if node.args[0].value:
                self._failures += 1
        elif node.args:
            self.checks += 1
            node.args[0] = _call(CHECKED, node.args[0])
        return node

    def visit_Await(self, node: ast.Await) -> ast.expr:
        self.generic_visit(node)
        return _call(GUARD_EXPECTED, node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        node.left = self._guarded_operand(self.visit(node.left))
        node.comparators = [self._guarded_operand(self.visit(side)) for side in node.comparators]
        return node

    @staticmethod
    def _guarded_operand(node: ast.expr) -> ast.expr:
        is_stored = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
        return _call(GUARD_EXPECTED, node) if is_stored else node

    def _visit_sequence(self, node: ast.List | ast.Tuple) -> ast.expr:
        is_table = len(node.elts) > _MAX_VISITED_ELEMENTS and not isinstance(
            node.elts[0], (ast.Call, ast.Compare)
        )
        if not is_table:
            node.elts = [item if type(item) is ast.Constant else self.visit(item) for item in node.elts]
        return node

    visit_List = visit_Tuple = _visit_sequence

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if type(node.ctx) is ast.Load:
            self.names.add(node.id)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node


def report_finish(test: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    """Make a test function say when it has run to its end."""
    name = ast.copy_location(ast.Constant(test.name), test)
    test.body.append(ast.copy_location(ast.Expr(_call(FINISHED, name)), test))


def names_bound_by_tests(module: ast.Module) -> frozenset[str]:
    """Return the built-ins, and the names that the tests define or import from anywhere but the sample."""
    names = set(vars(builtins))
    for node in ast.walk(module):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and getattr(node, "module", "") != "solution":
            names.update(alias.asname or alias.name for alias in node.names)
    return frozenset(names)


def _call(function: str, argument: ast.expr) -> ast.expr:
    # ast.copy_location takes several times as long.
    line, column = argument.lineno, argument.col_offset
    name = ast.Name(function, ast.Load(), lineno=line, col_offset=column)
    return ast.Call(name, [argument], [], lineno=line, col_offset=column)
