"""A report's findings as Markdown, CSV and JSON, with users' text escaped for each format."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .sentences import format_number, headline, sections, subject
from .terminal import printable
from .words import Translator

_COMPARISON_COLUMNS = (
    "stage",
    "evaluation",
    "count",
    "before",
    "after",
    "difference",
    "p",
    "detectable",
    "verdict",
)
_CSV_COLUMNS = (
    "stage",
    "model",
    "evaluation",
    "capability",
    "metric",
    "count",
    "value",
    "low",
    "high",
    "without_leaked",
    "against",
    "difference",
    "difference_low",
    "difference_high",
    "p",
    "detectable",
    "items_needed",
    "verdict",
)
_BYTE_ORDER_MARK = "\ufeff"  # tells Excel that the file is UTF-8
# Markdown's own punctuation, and what would turn "http://" or "www." into a link.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|#&~$!@]|:(?=//)|(?<=www)\.)")
# Some spreadsheets also start a new cell after a semicolon or a tab.
_FORMULA_START = re.compile(r"(^|[;\t])(?=\s*[-=+@＝＋－＠])")


class Table(NamedTuple):
    heading: str
    columns: list[str]
    rows: list[list[str]]


def tables(findings: dict[str, Any], words: Translator) -> Iterator[Table]:
    """Yield the table of comparisons and the table of scores, each only if it has rows."""
    for table in (_comparison_table(findings["stages"], words), _score_table(findings["scores"], words)):
        if table.rows:
            yield table


def _comparison_table(stages: list[dict[str, Any]], words: Translator) -> Table:
    rows = [
        [
            words(stage["stage"]),
            subject(comparison, words),
            f"{comparison['count']:,}",
            format_number(comparison["before"]["value"]),
            format_number(comparison["after"]["value"]),
            _with_interval(comparison["difference"]),
            f"{comparison['p']:.2g}",
            format_number(comparison["detectable"]) if comparison["detectable"] else "",
            words(comparison["verdict"]),
        ]
        for stage in stages
        for comparison in stage["comparisons"]
    ]
    return Table(words("comparisons"), [words(column) for column in _COMPARISON_COLUMNS], rows)


def _score_table(scores: list[dict[str, Any]], words: Translator) -> Table:
    columns = ["model", "evaluation", "count", "value"]
    has_leaks = any(score["without_leaked"] for score in scores)
    if has_leaks:
        columns.append("without_leaked")
    rows = []
    for score in scores:
        row = [score["model"], subject(score, words), f"{score['count']:,}", _with_interval(score)]
        if has_leaks:
            row.append(_with_interval(score["without_leaked"]) if score["without_leaked"] else "")
        rows.append(row)
    return Table(words("scores"), [words(column) for column in columns], rows)


def _with_interval(metric: dict[str, float]) -> str:
    value, low, high = (format_number(metric[key]) for key in ("value", "low", "high"))
    return f"{value} [{low}, {high}]"


def method_note(findings: dict[str, Any], words: Translator) -> str:
    """Return the paragraph on how verdicts are reached, or "" if nothing was compared."""
    count = sum(len(stage["comparisons"]) for stage in findings["stages"])
    return words("method", count=count) if count else ""


def as_markdown(findings: dict[str, Any], words: Translator) -> str:
    lines = [f"# {words('title')}"]
    for section in sections(findings, words):
        lines += ["", f"## {_escape_markdown(headline(section, words))}", ""]
        lines += [f"- {_escape_markdown(sentence)}" for sentence in section["sentences"]]
    lines += ["", method_note(findings, words)]
    for table in tables(findings, words):
        lines += ["", f"## {table.heading}", ""]
        rule = ["---"] * len(table.columns)
        for row in (table.columns, rule, *table.rows):
            lines.append(f"| {' | '.join(map(_escape_markdown, row))} |")
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", printable(text))


def as_csv(findings: dict[str, Any], words: Translator) -> str:
    """Return one row for each score, with its comparison if it has one."""
    rows = {}
    for score in findings["scores"]:
        without_leaked = score["without_leaked"] or {}
        rows[_score_key(score)] = score | {"without_leaked": without_leaked.get("value")}
    for stage in findings["stages"]:
        for comparison in stage["comparisons"]:
            cells = _comparison_cells(stage, comparison)
            rows.setdefault(_score_key(cells), {}).update(cells)

    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow(_CSV_COLUMNS)
    for row in rows.values():
        writer.writerow([_escape_formula(row.get(column)) for column in _CSV_COLUMNS])
    return _BYTE_ORDER_MARK + content.getvalue()


def _score_key(row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(row.get(name) for name in ("model", "evaluation", "capability", "metric"))


def _comparison_cells(stage: dict[str, Any], comparison: dict[str, Any]) -> dict[str, Any]:
    """Flatten a comparison into CSV cells for the row of its later model."""
    difference = comparison["difference"]
    cells = {
        **comparison,
        **comparison["after"],
        "stage": stage["stage"],
        "model": stage["after"],
        "against": stage["before"],
        "difference": difference["value"],
        "difference_low": difference["low"],
        "difference_high": difference["high"],
    }
    cells.pop("without_leaked", None)  # that column holds the score's value, not the comparison
    return cells


def _escape_formula(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    return _FORMULA_START.sub(r"\1'", printable(cell))


def as_json(findings: dict[str, Any], words: Translator) -> str:
    verdicts = [
        {"headline": headline(section, words), "sentences": section["sentences"]}
        for section in sections(findings, words)
    ]
    return json.dumps(findings | {"verdicts": verdicts}, ensure_ascii=False, indent=1) + "\n"
