"""Tests written as Python: compiled once for a problem, then run against each sample."""

import ast
import marshal
import sys
from typing import Any

from . import programs
from .vetting import vet
from .wire import Failure

_FILE, _VET = "tests.py", "__vet__"
_DECLARATIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
_LONG_LITERAL = 50


class _Vetted(ast.NodeTransformer):
    """Passes each call's result and each compared value through `vet`."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return self._wrap(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        node.left, *node.comparators = (
            self._wrap(side) if isinstance(side, (ast.Name, ast.Attribute, ast.Subscript)) else side
            for side in (node.left, *node.comparators)
        )
        return node

    def visit_List(self, node: ast.List) -> ast.AST:
        is_table = len(node.elts) > _LONG_LITERAL and not isinstance(node.elts[0], (ast.Call, ast.Compare))
        return node if is_table else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

    @staticmethod
    def _wrap(node: ast.expr) -> ast.expr:
        name = ast.copy_location(ast.Name(_VET, ast.Load()), node)
        return ast.copy_location(ast.Call(name, [node], []), node)


def is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in (test := ast.unparse(node.test)) and "__main__" in test


def is_inert(node: ast.stmt) -> bool:
    """An expression that calls nothing, such as a docstring."""
    return isinstance(node, ast.Expr) and not any(isinstance(part, ast.Call) for part in ast.walk(node))


def compile_tests(source: str, entry_point: str) -> bytes:
    module = ast.parse(source, _FILE)
    body = [part for node in module.body for part in (vars(node)["body"] if is_main_block(node) else [node])]
    module.body = [node for node in body if not _starts_a_runner(node)]
    functions = {node.name: len(node.args.args) for node in body if isinstance(node, ast.FunctionDef)}
    has_check = bool(entry_point and functions.get("check"))
    runs_itself = not all(isinstance(node, _DECLARATIONS) or is_inert(node) for node in module.body)
    cases = [name for name, parameters in functions.items() if name.startswith("test") and not parameters]
    cases += [node.name for node in body if isinstance(node, ast.ClassDef) and _holds_tests(node)]
    if not (has_check or cases or runs_itself):
        raise Failure("runtime error", "nothing in them runs; give asserts, or `check` and an entry_point")
    code = compile(_Vetted().visit(module), _FILE, "exec", dont_inherit=True)
    lines = [line.strip()[:200] for line in source.replace("\r\n", "\n").replace("\r", "\n").split("\n")]
    return marshal.dumps((code, entry_point if has_check else "", cases, lines))


def _starts_a_runner(node: ast.stmt) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and ast.unparse(call.func) in ("unittest.main", "pytest.main")


def _holds_tests(node: ast.ClassDef) -> bool:
    return any(isinstance(part, ast.FunctionDef) and part.name.startswith("test") for part in node.body)


def run_tests(source: str, suite: bytes) -> None:
    code, entry_point, cases, lines = marshal.loads(suite)
    namespace = programs.load(source)
    candidate = programs.function(namespace, entry_point) if entry_point else None
    own_check = namespace.get("check")
    namespace[_VET] = vet
    try:
        exec(code, namespace)
        if entry_point:
            check = namespace["check"]
            namespace["check"] = own_check or check  # the sample may have a `check` of its own
            check(candidate)
        for name in cases:
            _run_case(namespace[name])
    except AssertionError as error:
        line = _failed_line(error)
        if line is None:
            raise
        raise Failure("wrong answer", lines[line - 1]) from None


def _run_case(case: Any) -> None:
    if not isinstance(case, type):
        case()
    elif "unittest" in sys.modules and issubclass(case, sys.modules["unittest"].TestCase):
        sys.modules["unittest"].defaultTestLoader.loadTestsFromTestCase(case).debug()
    else:
        for name in vars(case):
            if name.startswith("test"):
                getattr(case(), name)()


def _failed_line(error: AssertionError) -> int | None:
    """Return the line of the tests that failed, or None if the assert was the sample's own."""
    line, trace = None, error.__traceback__
    while trace:
        file = trace.tb_frame.f_code.co_filename
        if file in (_FILE, programs.FILE):
            line = trace.tb_lineno if file == _FILE else None
        trace = trace.tb_next
    return line
