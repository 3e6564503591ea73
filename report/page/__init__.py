"""The report as one self-contained HTML file."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2

from ..formats import method_note, tables
from ..sentences import sections
from ..words import Translator
from .charts import charts

_MAX_OPEN_ROWS = 40  # a longer table starts collapsed


def as_html(findings: dict[str, Any], words: Translator) -> str:
    script = _read_asset("page.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(_read_asset("page.html")).render(
        words=words,
        findings=findings,
        sections=sections(findings, words),
        method_note=method_note(findings, words),
        charts=[(heading, _base64(svg)) for heading, svg in charts(findings, words)],
        tables=tables(findings, words),
        max_open_rows=_MAX_OPEN_ROWS,
        items=[item | {"label": words(item["verdict"])} for item in findings["items"]],
        style=_read_asset("page.css"),
        script=script,
        # The page's Content-Security-Policy lets only the script with this hash run.
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _read_asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
