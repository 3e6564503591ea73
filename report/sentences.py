"""Turns a report's findings into sentences, grouped in one section for each stage."""

from collections.abc import Iterator, Sequence
from typing import Any

from .words import Translator

_VERDICT_ORDER = {"regressed": 0, "improved": 1}  # any other verdict comes last


def format_number(value: float) -> str:
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"


def subject(score: dict[str, Any], words: Translator) -> str:
    """Name what a score or a comparison measures, as in "mmlu / algebra (accuracy)"."""
    name = " / ".join(part for part in (score["evaluation"], score["capability"]) if part)
    if name:
        return f"{name} ({words(score['metric'])})"
    return words(score["metric"], count=score.get("capabilities"))


def sections(findings: dict[str, Any], words: Translator) -> list[dict[str, Any]]:
    """Return the report's sections, each with a heading, a verdict, a caveat and sentences."""
    report = []
    missing = [
        words("missing", name=job["name"], cause=job["error"] or words("unfinished"))
        for job in findings["missing"]
    ]
    if missing:
        report.append(_section(words("scores"), missing, verdict="incomplete"))
    if about_data := list(_data_sentences(findings["studies"], words)):
        report.append(_section(words("data"), about_data))
    if about_base_model := list(_base_model_sentences(findings["studies"], words)):
        report.append(_section(words("base"), about_base_model))
    for stage in findings["stages"]:
        sentences = list(step(stage, words))
        report.append(_section(words(stage["stage"]), sentences, stage["verdict"], _caveat(stage, words)))
    return report or [_section(words("verdict"), [words("nothing")])]


def _section(heading: str, sentences: Sequence[str], verdict: str = "", caveat: str = "") -> dict[str, Any]:
    return {"heading": heading, "verdict": verdict, "caveat": caveat, "sentences": sentences}


def headline(section: dict[str, Any], words: Translator) -> str:
    verdict = words.space.join(part for part in (words(section["verdict"]), section["caveat"]) if part)
    return f"{section['heading']}: {verdict}" if verdict else str(section["heading"])


def _caveat(stage: dict[str, Any], words: Translator) -> str:
    """Say how many scores got worse, unless the stage's verdict already says that it regressed."""
    regressions = sum(comparison["verdict"] == "regressed" for comparison in stage["comparisons"])
    if regressions and stage["verdict"] != "regressed":
        return words("but", count=regressions)
    return ""


def step(stage: dict[str, Any], words: Translator) -> Iterator[str]:
    """Describe what one stage changed: the average first, then what got worse, then the rest."""
    yield words("against", before=stage["before"], after=stage["after"])
    for comparison in sorted(stage["comparisons"], key=_reading_order):
        yield _describe_comparison(comparison, words)
    for setting in stage["differences"]:
        yield words("differs", **setting)


def _reading_order(comparison: dict[str, Any]) -> tuple[bool, int]:
    return comparison["metric"] != "average", _VERDICT_ORDER.get(comparison["verdict"], len(_VERDICT_ORDER))


def _describe_comparison(comparison: dict[str, Any], words: Translator) -> str:
    is_unchanged = "to_settle" in comparison
    key = "level" if is_unchanged else f"moved {comparison['verdict']}"
    sentences = [words(key, what=subject(comparison, words), **_before_and_after(comparison))]
    if is_unchanged:
        sentences += _sensitivity_sentences(comparison, words)
    if without_leaked := comparison.get("without_leaked"):
        sentences.append(words("clean", leaked=comparison["leaked"], **_before_and_after(without_leaked)))
    elif "leaked" in comparison:
        sentences.append(words("all_leaked"))
    return words.space.join(sentences)


def _before_and_after(comparison: dict[str, Any]) -> dict[str, str]:
    return {side: format_number(comparison[side]["value"]) for side in ("before", "after")}


def _sensitivity_sentences(comparison: dict[str, Any], words: Translator) -> Iterator[str]:
    """Say how small a change these items can detect, and how many a smaller change would need."""
    count = comparison["count"]
    if comparison["detectable"]:
        yield words("detects", count=count, detectable=format_number(comparison["detectable"]))
    else:
        yield words("detects_none", count=count)
    needed = comparison["items_needed"]
    if needed and needed > count:
        yield words("settle", needed=needed, size=format_number(comparison["to_settle"]))


def _data_sentences(studies: list[dict[str, Any]], words: Translator) -> Iterator[str]:
    """Describe the results of the scaling, pruning and overlap commands."""
    for study in studies:
        command = study["command"]
        if command in ("scaling", "scaling-study") and study["verdict"]:
            yield words(study["verdict"], **study["metrics"]["gain_from_doubling"])
        elif command == "prune-study":
            share = study["metrics"]["redundancy"]["value"]
            yield words(
                "redundant" if share else "not_redundant", share=share, margin=study["settings"]["margin"]
            )
        elif command == "overlap" and study["leaked"]:
            benchmark = study["name"].removeprefix("overlap ")
            yield words("leaks", leaked=study["leaked"], count=study["count"], name=benchmark)
    overlaps = [study for study in studies if study["command"] == "overlap"]
    if overlaps and not any(study["leaked"] for study in overlaps):
        yield words("no_leaks")


def _base_model_sentences(studies: list[dict[str, Any]], words: Translator) -> Iterator[str]:
    """Describe the results of the `select` command."""
    for study in studies:
        if study["command"] == "select" and "chosen" in study:
            loss = study["metrics"].get("predicted_loss", {})
            yield words(
                "chosen" if loss else "none_fits", count=study["count"], model=study["chosen"], **loss
            )
