"""Reads a problem from a row in any of the layouts that benchmarks are published in."""

import builtins
import json
import keyword
import re
from typing import Any

from ....schemas.numbers import quantity
from ....schemas.problems import CallTests, CodeTests, Problem, StdioTests
from ....schemas.rows import Row, as_list, field_name, structured
from . import evalplus

_CASE_FIELDS = ("input_output", "test_cases", "cases", "tests", "test")
_CONTEST_FIELDS = ("public_tests", "private_tests", "generated_tests")
_OUTPUT_FIELDS = ("output", "stdout", "expected_output")
_SOLUTION_FIELDS = ("canonical_solution", "code", "solution")
_TEST_AND_SOLUTION_FIELDS = {
    *_CASE_FIELDS,
    *_CONTEST_FIELDS,
    *_SOLUTION_FIELDS,
    *("test_list", "challenge_test_list", "test_setup_code", "test_imports", "inputs", "outputs"),
    *("base_input", "plus_input", "contract", "assertion", "solutions", "incorrect_solutions"),
}
_PUBLISHED_ID = re.compile(r"(?:HumanEval|MBPP)/\d+", re.IGNORECASE)
_PUBLISHED_LAYOUTS = (
    ("challenge_test_list",),  # MBPP
    ("source_file", "test_imports"),  # sanitized MBPP
    ("input_output",),  # APPS
    *((name,) for name in _CONTEST_FIELDS),
    ("labels", "content", "test"),  # CodeContests, as SandboxFusion has it
)
_PYTHON_3 = 3  # in CodeContests' list of languages
_CODE_LINE = re.compile(
    r"""(?:async )?def \w+ ?\(|class \w+ ?[:(]|import [\w.]+(?:,| as |;|\s*(?:#|$))|from [\w.]+ import |@\w"""
    r"""|[rbu]?["']{3}|[A-Za-z_][\w.]*(?:: *[\w\[\], ]+)? *= *\S"""
    r"""|[A-Za-z_][\w.]*\(.*\)\s*$|(?:if|try|for)\b.*:\s*$"""
)
# LeetCode gives every solution these, and APPS's call-based problems come from there.
_APPS_PRELUDE = """
import bisect, collections, copy, functools, heapq, itertools, math, random, re, string, sys
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque
from functools import lru_cache, reduce
from heapq import *
from itertools import accumulate, combinations, permutations, product
from math import ceil, cos, exp, fabs, floor, gcd, inf, log, log2, sin, sqrt, tan
from typing import Dict, List, Optional, Set, Tuple
"""
_JSON_ACCEPT = "same(as_json(got), want)"
# APPS's problems from Codewars wrap each expected value in a list.
_APPS_ACCEPT = _JSON_ACCEPT + " or (type(want) is list and len(want) == 1 and same(as_json(got), want[0]))"

Tests = CodeTests | CallTests | StdioTests


def read_problem(row: Row, position: int) -> Problem:
    """`position` is the id of a problem that has none."""
    if not isinstance(row.value, dict):
        raise row.lacks("the fields of a problem")
    fields = {
        name: value for name, value in row.value.items() if field_name(name) not in _TEST_AND_SOLUTION_FIELDS
    }
    # In a table of several kinds of problem, each leaves the others' cells empty.
    row = Row(row.place, {name: value for name, value in row.value.items() if value != ""})
    task_id = row.get("task_id", "problem_id", "id", "name", default=position)
    if not isinstance(task_id, (str, int)):
        raise row.error(f"the task id must be text or a whole number, not {task_id!r:.60}")
    prompt = row.text("prompt")
    description = row.text("text", "question", "description", "content")
    if not _is_code(prompt):
        description = prompt
        prompt = ""
    entry_point = row.text("entry_point").strip()
    reference = _reference_solution(row, prompt)
    is_published = _is_published(row, str(task_id))
    tests: Tests
    family = ""
    if "base_input" in row:
        tests = _evalplus_tests(row, str(task_id), entry_point, reference)
    elif (cases := _read_cases(row)) is not None:
        entry_point = str(cases.get("fn_name") or "")
        tests = _case_tests(row, cases, is_published)
        family = "APPS" if "input_output" in row else "CodeContests"
        if starter := row.text("starter_code").rstrip():
            description += f"\n\n{starter}"
    else:
        asserts = _text_list(row, "test_list") or _asserts_in_tests(row)
        tests = _code_tests(row, asserts, is_published)
        if asserts:
            family = "Mbpp"
            entry_point = entry_point or _called_name(asserts[0], reference or prompt)
            if description:  # as in MBPP, the first assert shows the function's name and arguments
                description += f"\n{asserts[0]}"
    packages = tuple(" ".join(_text_list(row, "packages")).replace(",", " ").split())
    return Problem(
        task_id, tests, prompt, description, entry_point, reference, packages, family, fields, is_published
    )


def _is_published(row: Row, task_id: str) -> bool:
    """Whether the row has the id, or the fields, of a published benchmark."""
    has_layout = any(all(name in row for name in layout) for layout in _PUBLISHED_LAYOUTS)
    return has_layout or bool(_PUBLISHED_ID.fullmatch(task_id))


def _is_code(prompt: str) -> bool:
    """`prompt` is code to continue in HumanEval, and a sentence in MBPP."""
    for line in map(str.strip, prompt.splitlines()):
        if line and not line.startswith("#"):
            return bool(_CODE_LINE.match(line))
    return True


def _reference_solution(row: Row, prompt: str) -> str | None:
    if solution := row.text(*_SOLUTION_FIELDS):
        return prompt + solution
    solutions = _structured(row, "solutions")
    if isinstance(solutions, dict):  # CodeContests has them in several languages
        pairs = zip(as_list(solutions.get("language")), as_list(solutions.get("solution")), strict=False)
        solutions = [solution for language, solution in pairs if language in (_PYTHON_3, "PYTHON3")]
    if isinstance(solutions, list) and solutions and isinstance(solutions[0], str):
        return solutions[0]
    return None


def _structured(row: Row, name: str) -> Any:
    """Return a field that is a list or an object, also if a cell holds it as text."""
    value = structured(row.get(name), never_text=True)
    if isinstance(value, str) and re.match(r"""\s*[\[{]\s*["'{\[]""", value):
        raise row.error(f"`{name}` is not valid JSON: {value!r:.60}")
    return None if isinstance(value, str) else value


def _text_list(row: Row, name: str) -> list[str]:
    value = _structured(row, name)
    if value is None:
        return [row.text(name)] if row.get(name) else []
    if not isinstance(value, list) or not all(isinstance(line, str) for line in value):
        raise row.error(f"`{name}` must be a list of texts")
    return value


def _number(row: Row, name: str, default: float) -> float:
    try:
        return abs(float(quantity(row.get(name, default=default))))
    except TypeError, ValueError:
        raise row.error(f"`{name}` must be a number") from None


def _asserts_in_tests(row: Row) -> list[str]:
    for name in ("tests", "test"):
        if _structured(row, name):
            return _text_list(row, name)
    return []


def _code_tests(row: Row, asserts: list[str], is_published: bool) -> CodeTests:
    scripts = [row.text(name) for name in ("test", "tests") if _structured(row, name) is None]
    script = next(filter(str.strip, scripts), "")
    # MBPP+ has both, and its script takes the place of the asserts.
    parts = [] if script and is_published else [line.strip() for line in asserts]
    source = "\n".join(filter(None, [*parts, script]))
    if not source:
        raise row.lacks("tests: `test` (Python), `test_list` (asserts) or `test_cases` (inputs and outputs)")
    return CodeTests(
        "\n".join([*_text_list(row, "test_imports"), *_text_list(row, "test_setup_code"), source])
    )


def _called_name(assertion: str, code: str) -> str:
    """Return the function that an assert tests: the first that `code` defines, or else that is no builtin."""
    called: list[str] = re.findall(r"(?<![\w.])(\w+)\s*\(", assertion)
    called = [name for name in called if not keyword.iskeyword(name)]
    for name in called:
        if re.search(rf"\bdef\s+{name}\b", code):
            return name
    return next((name for name in called if not hasattr(builtins, name)), "")


def _evalplus_tests(row: Row, task_id: str, entry_point: str, reference: str | None) -> CallTests:
    base = _structured(row, "base_input")
    plus = _structured(row, "plus_input") or []
    if not (entry_point and reference and base and isinstance(base, list) and isinstance(plus, list)):
        raise row.lacks("`entry_point`, `canonical_solution` and lists in `base_input` and `plus_input`")
    return CallTests(
        _as_json(row, base + plus),
        tolerance=_number(row, "atol", 0.0),
        base_count=len(base),
        shapes=evalplus.SHAPES.get(task_id, ()),
        accept=evalplus.ACCEPT.get(task_id, CallTests.accept),
    )


def _read_cases(row: Row) -> dict[str, Any] | None:
    """Return `inputs`, `outputs` and perhaps `fn_name`, or None if the tests are code."""
    if "inputs" in row:
        columns = {name: _structured(row, name) for name in ("inputs", "outputs")}
        return columns | {"fn_name": _called_function(row, as_list(columns["inputs"]))}
    groups = [group for name in (*_CONTEST_FIELDS, *_CASE_FIELDS) if (group := _structured(row, name))]
    inputs: list[Any] = []
    outputs: list[Any] = []
    for group in groups:
        if isinstance(group, dict) and "inputs" in group:
            return {"fn_name": _called_function(row, as_list(group["inputs"]))} | group
        for case in as_list(group):
            if isinstance(case, str):
                return None
            fields = Row(row.place, case)
            case_input = fields.get("input", "stdin")
            case_output = fields.get(*_OUTPUT_FIELDS)
            has_columns = case is group  # one object with a list of inputs and a list of outputs
            if not has_columns and (function := _called_function(row, [case_input])):
                return _call_cases(row, groups) | {"fn_name": function}
            if case_input is None or case_output is None:
                raise fields.lacks("`input` and `output` in each test case")
            inputs += _case_values(case_input, "stdin", has_columns)
            outputs += _case_values(case_output, "stdout", has_columns)
    return {"inputs": inputs, "outputs": outputs} if groups else None


def _case_values(value: Any, stream: str, is_column: bool) -> list[Any]:
    """Return the inputs or the outputs in one field, which may nest them under the stream's name."""
    if isinstance(value, dict):
        value = value.get(stream)
    return as_list(value) if is_column else [value]


def _called_function(row: Row, inputs: list[Any]) -> str:
    """Return the function whose arguments the inputs are, or "" if they are for standard input."""
    are_arguments = not any(isinstance(case_input, str) for case_input in inputs)
    return row.text("fn_name") or (row.text("entry_point").strip() if are_arguments else "")


def _call_cases(row: Row, groups: list[Any]) -> dict[str, Any]:
    cases = [Row(row.place, case) for group in groups for case in as_list(group)]
    for case in cases:
        if not any(map(case.names, _OUTPUT_FIELDS)):
            raise case.lacks("`input` and `output` in each test case")
    return {
        "inputs": [case.get("input") for case in cases],
        "outputs": [case.get(*_OUTPUT_FIELDS) for case in cases],
    }


def _case_tests(row: Row, cases: dict[str, Any], is_published: bool) -> CallTests | StdioTests:
    inputs, outputs = cases["inputs"], cases.get("outputs")
    if not (isinstance(inputs, list) and isinstance(outputs, list) and 0 < len(inputs) == len(outputs)):
        raise row.error("needs at least one test case, and as many outputs as inputs")
    tolerance = _number(row, "tolerance", StdioTests.tolerance)
    if cases.get("fn_name"):
        if not all(isinstance(arguments, list) for arguments in inputs):
            raise row.error(f"each input must be a list of the arguments of {cases['fn_name']}")
        return CallTests(
            _as_json(row, inputs),
            _as_json(row, outputs),
            tolerance,
            accept=_APPS_ACCEPT if "input_output" in row else _JSON_ACCEPT,
            prelude=_APPS_PRELUDE if is_published else "",
        )
    pairs = zip(inputs, outputs, strict=True)
    texts = tuple((_stream_text(row, stdin), _stream_text(row, stdout)) for stdin, stdout in pairs)
    return StdioTests(texts, tolerance)


def _as_json(row: Row, cases: list[Any]) -> str:
    try:
        return json.dumps(cases)
    except TypeError as error:
        raise row.error(f"arguments and results must be JSON values ({error})") from None


def _stream_text(row: Row, value: Any) -> str:
    lines = as_list(value)
    if not all(isinstance(line, (str, int, float)) for line in lines):
        raise row.error(f"a test case's input and output must be text, not {value!r:.60}")
    return "\n".join(map(str, lines)).replace("\r\n", "\n")
