"""Compiles tests written as Python, once for a problem, and finds out what kind they are."""

import ast
import marshal
import sys
from types import CodeType

from . import styles
from .instrumenting import Instrumenter, names_bound_by_tests, report_finish
from .programs import TESTS_FILE
from .protocol import CompiledTests, Failure
from .suites import Suite
from .syntax import DEFINITIONS, closed, is_main_block, parse

_DECLARATIONS = (*DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)


def compile_tests(source: str, prompt: str, entry_point: str) -> bytes:
    """Return a marshalled `CompiledTests`."""
    if "\n>>> " in f"\n{source.lstrip()}" and parse(source) is None:
        source = repr(source)  # doctest examples and nothing else
    module = _parse(source)

    # What has to be read before the tests are rewritten.
    defined = list(styles.definitions(module))
    check = styles.uncalled_check(module, defined, source)
    takes_candidate = check is not None and bool(check.args.args)
    has_docstring = ast.get_docstring(module, clean=False) is not None
    statements = module.body[1:] if has_docstring else module.body
    only_declares = all(isinstance(node, _DECLARATIONS) for node in statements)
    helpers = styles.called_at_top_level(module, defined)
    rejects_none = styles.rejects_none(module.body, entry_point)
    if check and takes_candidate and entry_point:
        rejects_none = rejects_none or styles.rejects_none(check.body, check.args.args[0].arg)
    wildcards = names_bound_by_tests(module) if "ANY" in source or "__eq__" in source else frozenset()

    instrumenter = Instrumenter(entry_point, wildcards)
    checks = _instrument(module, instrumenter)
    _require_modules(instrumenter.required_modules)
    names = instrumenter.names
    modules = {name.partition(".")[0] for name in instrumenter.imported.values()}

    helpers |= {node.name for node in defined if styles.is_helper(node, names)}
    tests = [node for node in defined if styles.looks_like_test(node) and node.name not in helpers]
    for test in filter(styles.takes_nothing, tests):
        report_finish(test)
    infers_entry_point = takes_candidate and not entry_point
    if infers_entry_point and only_declares and not tests:
        raise Failure("runtime error", "nothing in them runs; give asserts, or `check` and an entry_point")
    running_functions = {"", "check", *names, *(node.name for node in tests)}
    has_checks = any(count for owner, count in checks.items() if owner in running_functions)
    runs_doctest = "doctest" in modules and _runs_doctest(module)
    examples = styles.examples(source) if "doctest" in modules or not has_checks else []
    if runs_doctest:
        examples += styles.examples(closed(prompt))

    suite = Suite(
        code=compile(module, TESTS_FILE, "exec", dont_inherit=True),
        source=source,
        entry_point=entry_point,
        calls_check=check is not None,
        takes_candidate=takes_candidate,
        helpers=helpers,
        imports=_imports(module),
        imports_sample="solution" in modules and not runs_doctest,
        patches_main="__main__." in source,
        collects=bool(tests) or "unittest" in modules or "test_" in source,
        uses_pytest="pytest" in modules or styles.needs_pytest(tests, defined, "unittest" in modules),
        uses_unittest="unittest" in modules,
        uses_threads="threading" in modules,
        uses_doctest=runs_doctest or bool(examples),
        examples=examples,
        wildcards=wildcards,
    )
    compiled_tests = CompiledTests(
        suite=marshal.dumps(tuple(suite)),
        uses_pytest=suite.uses_pytest,
        has_checks=has_checks or suite.uses_doctest,
        infers_entry_point=infers_entry_point,
        needs_stub_run=suite.collects or not rejects_none,
        prompt_code="",
        names=sorted(names - {node.name for node in defined}),
    )
    if compiled_tests.needs_stub_run and parse(closed(prompt)):
        compiled_tests = compiled_tests._replace(prompt_code=closed(prompt))
    return marshal.dumps(tuple(compiled_tests))


def _parse(source: str) -> ast.Module:
    """Return the tests with the body of their `__main__` block in its place."""
    module = ast.parse(source, TESTS_FILE)
    has_tests = any(map(styles.looks_like_test, styles.definitions(module)))
    body = []
    for node in module.body:
        if not is_main_block(node):
            body.append(node)
            continue
        # If there are real tests, a doctest run here is boilerplate, and the prompt's examples may not hold.
        body += [part for part in vars(node)["body"] if not (has_tests and _is_doctest_run(part))]
    module.body = body
    return module


def _is_doctest_run(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and _runs_doctest(node)


def _runs_doctest(node: ast.AST) -> bool:
    text = ast.unparse(node)
    return "DocTest" in text or "testmod(" in text or "run_docstring_examples(" in text


def _instrument(module: ast.Module, instrumenter: Instrumenter) -> dict[str, int]:
    """Return the number of checks in each top-level function, and under "" the number elsewhere."""
    checks: dict[str, int] = {}
    body: list[ast.stmt] = []
    for node in module.body:
        owner = node.name if isinstance(node, ast.FunctionDef) and not node.decorator_list else ""
        before = instrumenter.checks
        rewritten = instrumenter.visit(node)
        body += rewritten if isinstance(rewritten, list) else [rewritten]
        checks[owner] = checks.get(owner, 0) + instrumenter.checks - before
    module.body = body
    return checks


def _imports(module: ast.Module) -> dict[str, CodeType]:
    """For each name that the module imports, return a compiled statement that imports only that name."""
    statements = {}
    for node in module.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)) and not getattr(node, "level", 0):
            origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                name = alias.asname or alias.name.partition(".")[0]
                statements[name] = f"{origin}import {ast.unparse(alias)}"
    return {name: compile(text, TESTS_FILE, "exec") for name, text in statements.items()}


def _require_modules(required: list[str]) -> None:
    """Tests that cannot be imported would fail every sample."""
    for name in required:
        if name in sys.stdlib_module_names or name in ("solution", "pytest", "_pytest"):
            continue
        if not any(finder.find_spec(name, None) for finder in sys.meta_path):
            raise Failure(
                "runtime error",
                f"they import {name}, which is not in Python's standard library. Name its package in "
                f"`packages` or --packages. The sample's own module is `solution`.",
            )
