"""A report's findings as Markdown, CSV and JSON. Users' text stays text in each."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from .sentences import figure, headline, sections, subject
from .terminal import printable
from .words import Words

Table = tuple[list[str], list[list[str]]]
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
)
_CSV_CHANGES = (
    "against",
    "difference",
    "difference_low",
    "difference_high",
    "p",
    "detectable",
    "items_needed",
    "verdict",
)


def with_interval(metric: dict[str, float]) -> str:
    return f"{figure(metric['value'])} [{figure(metric['low'])}, {figure(metric['high'])}]"


def tables(findings: dict[str, Any], say: Words) -> Iterator[tuple[str, Table]]:
    compared = [
        [
            *(say(step["stage"]), subject(own, say), f"{own['count']:,}"),
            *(
                figure(own["before"]["value"]),
                figure(own["after"]["value"]),
                with_interval(own["difference"]),
            ),
            *(f"{own['p']:.2g}", figure(own["detectable"]) if own["detectable"] else "", say(own["verdict"])),
        ]
        for step in findings["stages"]
        for own in step["comparisons"]
    ]
    if compared:
        names = (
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
        yield say("comparisons"), (list(map(say, names)), compared)
    has_leaks = any(own["without_leaked"] for own in findings["scores"])
    scores = [
        [own["model"], subject(own, say), f"{own['count']:,}", with_interval(own)]
        + [with_interval(own["without_leaked"]) if own["without_leaked"] else ""] * has_leaks
        for own in findings["scores"]
    ]
    if scores:
        yield (
            say("scores"),
            (
                list(map(say, ["model", "evaluation", "count", "value"] + ["without_leaked"] * has_leaks)),
                scores,
            ),
        )


def method(findings: dict[str, Any], say: Words) -> str:
    count = sum(len(step["comparisons"]) for step in findings["stages"])
    return say("method", count=count) if count else ""


def as_markdown(findings: dict[str, Any], say: Words) -> str:
    def text(given: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~$!@]|:(?=//)|(?<=www)\.)", r"\\\1", printable(given))

    lines = [f"# {say('title')}"]
    for own in sections(findings, say):
        lines += ["", f"## {text(headline(own, say))}", "", *(f"- {text(each)}" for each in own["sentences"])]
    lines += ["", method(findings, say)]
    for heading, (names, rows) in tables(findings, say):
        lines += ["", f"## {heading}", ""]
        lines += [f"| {' | '.join(map(text, row))} |" for row in (names, ["---"] * len(names), *rows)]
    return "\n".join(lines) + "\n"


def as_csv(findings: dict[str, Any], say: Words) -> str:
    """One row for each score, with its comparison if it has one. The mark tells Excel the encoding."""
    named = ("model", "evaluation", "capability", "metric")
    rows = {
        tuple(map(own.get, named)): own | {"without_leaked": (own["without_leaked"] or {}).get("value")}
        for own in findings["scores"]
    }
    for step in findings["stages"]:
        for own in step["comparisons"]:
            own = (
                own
                | {"model": step["after"], "against": step["before"], "stage": step["stage"]}
                | own["after"]
            )
            own |= {
                f"difference_{key}".removesuffix("_value"): value for key, value in own["difference"].items()
            }
            own.pop("without_leaked", None)
            key = tuple(map(own.get, named))
            rows[key] = rows.get(key, {}) | own
    writer = csv.writer(content := io.StringIO())
    writer.writerow(columns := _CSV_COLUMNS + _CSV_CHANGES)
    writer.writerows([_inert(row.get(name)) for name in columns] for row in rows.values())
    return "\ufeff" + content.getvalue()


def as_json(findings: dict[str, Any], say: Words) -> str:
    said = [
        {"headline": headline(own, say), "sentences": own["sentences"]} for own in sections(findings, say)
    ]
    return json.dumps(findings | {"verdicts": said}, ensure_ascii=False, indent=1) + "\n"


def _inert(value: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula."""
    if not isinstance(value, str):
        return value
    return re.sub(r"(^|[;\t])(?=\s*[-=+@＝＋－＠])", r"\1'", printable(value))
