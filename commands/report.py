"""`report`: one file that says whether each stage helped."""

import os
from pathlib import Path
from typing import Any

from ..evaluators.significance.verdicts import has_regressed
from ..report import formats, sentences
from ..report.words import Translator
from ..schemas.errors import InputError
from ..schemas.results import REGRESSION, Result
from ..schemas.settings.sweeps import ReportSettings
from ..storage import items
from ..storage.files import write_bytes
from . import results
from .verdicts.findings import gather
from .verdicts.runs import Run
from .verdicts.samples import shown_items

_TEXT_FORMATS = {"md": formats.as_markdown, "csv": formats.as_csv, "json": formats.as_json}
_COLUMNS = ("stage", "model", "evaluation", "capability", "metric", "count", "value", "low", "high")


def run(settings: ReportSettings) -> Result:
    ending = Path(settings.out or "").suffix[1:].lower()
    file_format = settings.format or ending or "html"
    if file_format not in ("html", *_TEXT_FORMATS):
        raise InputError(f"--out {settings.out} must end in .html, .md, .csv or .json")
    file_name = f"report.{file_format}"
    saved = Run(str(settings.run))
    if not saved.jobs:
        raise InputError(f"{settings.run} has no results yet")
    if not settings.out:
        target = f"{saved.folder.location.rstrip('/')}/{file_name}"
    else:
        target = str(settings.out if ending else Path(settings.out, file_name))
    if settings.out or os.path.exists(target):
        items.check_target(target, *saved.input_files(), option="--out")
    findings = gather(saved)
    say = Translator(settings.lang)
    content = _render(saved, findings, file_format, say).encode(errors="backslashreplace")
    if settings.out:
        write_bytes(target, content)
    else:
        saved.folder.write_bytes(file_name, content)
    notes = []
    for section in sentences.sections(findings, say):
        notes.append(sentences.headline(section, say))
        notes += [f"  {sentence}" for sentence in section["sentences"]]
    return Result(
        {},
        len(findings["scores"]),
        settings={"run": settings.run, "lang": settings.lang, "format": file_format},
        details={"report": target} | {name: findings[name] for name in ("stages", "scores", "missing")},
        notes=[*notes, "", say("wrote", file=target)],
        exit_status=_exit_status(findings) if settings.fail_on_regression else 0,
        _read=lambda: results.as_table(findings["scores"], _COLUMNS),
    )


def _render(saved: Run, findings: dict[str, Any], file_format: str, say: Translator) -> str:
    if file_format != "html":
        return _TEXT_FORMATS[file_format](findings, say)
    from ..report.page import as_html

    latest_first = list(reversed(findings["standing"]))
    return as_html(findings | shown_items(saved, latest_first), say)


def _exit_status(findings: dict[str, Any]) -> int:
    if has_regressed(findings["stages"]):
        return REGRESSION
    return 1 if findings["missing"] else 0
