"""`report`: one file that says whether each stage helped."""

import os
from pathlib import Path

from ..evaluators.significance.changes import has_regressed
from ..report import formats, sentences
from ..report.words import Words
from ..schemas.errors import InputError
from ..schemas.results import REGRESSION, Result
from ..schemas.settings.sweeps import ReportSettings
from ..storage import items
from ..storage.files import write_bytes
from . import results
from .verdicts.findings import gather
from .verdicts.runs import Run
from .verdicts.samples import shown_items

_TEXTS = {"md": formats.as_markdown, "csv": formats.as_csv, "json": formats.as_json}
_COLUMNS = ("stage", "model", "evaluation", "capability", "metric", "count", "value", "low", "high")


def run(settings: ReportSettings) -> Result:
    ending = Path(settings.out or "").suffix[1:].lower()
    kind = settings.format or ending or "html"
    if kind not in ("html", *_TEXTS):
        raise InputError(f"--out {settings.out} must end in .html, .md, .csv or .json")
    target = settings.out and str(settings.out if ending else Path(settings.out, f"report.{kind}"))
    found, say = Run(str(settings.run)), Words(settings.lang)
    if not found.jobs:
        raise InputError(f"{settings.run} has no results yet")
    usual = f"{found.folder.location.rstrip('/')}/report.{kind}"
    if target or ("://" not in usual and os.path.exists(usual)):
        items.check_target(target or usual, *found.input_files(), option="--out")
    findings = gather(found)
    if kind == "html":
        from ..report.page import as_html

        text = as_html(findings | shown_items(found, list(findings["standing"])[::-1]), say)
    else:
        text = _TEXTS[kind](findings, say)
    content = text.encode(errors="backslashreplace")
    write_bytes(target, content) if target else found.folder.write_bytes(f"report.{kind}", content)
    target = target or usual
    notes = []
    for own in sentences.sections(findings, say):
        notes += [sentences.headline(own, say), *(f"  {sentence}" for sentence in own["sentences"])]
    gate = REGRESSION if has_regressed(findings["stages"]) else int(bool(findings["missing"]))
    return Result(
        {},
        len(findings["scores"]),
        settings={"run": settings.run, "lang": settings.lang, "format": kind},
        details={"report": target} | {name: findings[name] for name in ("stages", "scores", "missing")},
        notes=[*notes, "", say("wrote", file=target)],
        exit_status=gate * settings.fail_on_regression,
        _read=lambda: results.as_table(findings["scores"], _COLUMNS),
    )
