"""Verdicts in plain sentences."""

from collections.abc import Iterator
from typing import Any

from .words import Words


def figure(value: float) -> str:
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"


def subject(own: dict[str, Any], say: Words) -> str:
    name = " / ".join(filter(None, (own["evaluation"], own["capability"])))
    return f"{name} ({say(own['metric'])})" if name else say(own["metric"], count=own.get("capabilities"))


def comparison(own: dict[str, Any], say: Words) -> str:
    def ends(scores: dict[str, Any]) -> dict[str, str]:
        return {name: figure(scores[name]["value"]) for name in ("before", "after")}

    is_level = "to_settle" in own
    parts = [say("level" if is_level else f"moved {own['verdict']}", what=subject(own, say), **ends(own))]
    if is_level:
        detectable = own["detectable"]
        parts.append(
            say(
                "detects" if detectable else "detects_none",
                count=own["count"],
                detectable=figure(detectable or 0),
            )
        )
        if (own["items_needed"] or 0) > own["count"]:
            parts.append(say("settle", needed=own["items_needed"], size=figure(own["to_settle"])))
    if clean := own.get("without_leaked"):
        parts.append(say("clean", leaked=own["leaked"], **ends(clean)))
    elif "leaked" in own:
        parts.append(say("all_leaked"))
    return say.space.join(parts)


def step(own: dict[str, Any], say: Words) -> Iterator[str]:
    """The average comes first, and then what got worse."""
    yield say("against", before=own["before"], after=own["after"])
    order = {"regressed": 0, "improved": 1}
    ranked = sorted(
        own["comparisons"], key=lambda each: (each["metric"] != "average", order.get(each["verdict"], 2))
    )
    yield from (comparison(each, say) for each in ranked)
    yield from (say("differs", **each) for each in own["differences"])


def studies(found: list[dict[str, Any]], say: Words) -> Iterator[tuple[str, str]]:
    """Yield each sentence with its stage."""
    overlaps = [own for own in found if own["command"] == "overlap"]
    for own in found:
        if own["command"] in ("scaling", "scaling-study") and own["verdict"]:
            yield "data", say(own["verdict"], **own["metrics"]["gain_from_doubling"])
        elif own["command"] == "prune-study":
            share = own["metrics"]["redundancy"]["value"]
            yield (
                "data",
                say("redundant" if share else "not_redundant", share=share, margin=own["settings"]["margin"]),
            )
        elif own["command"] == "overlap" and own["leaked"]:
            yield (
                "data",
                say(
                    "leaks",
                    leaked=own["leaked"],
                    count=own["count"],
                    name=own["name"].removeprefix("overlap "),
                ),
            )
        elif own["command"] == "select" and "chosen" in own:
            loss = own["metrics"].get("predicted_loss", {})
            yield (
                "base",
                say("chosen" if loss else "none_fits", count=own["count"], model=own["chosen"], **loss),
            )
    if overlaps and not any(own["leaked"] for own in overlaps):
        yield "data", say("no_leaks")


def sections(findings: dict[str, Any], say: Words) -> list[dict[str, Any]]:
    """Return each stage's heading, verdict and sentences."""
    said = list(studies(findings["studies"], say))
    found = [
        {"heading": say(stage), "verdict": "", "caveat": "", "sentences": own}
        for stage in ("data", "base")
        if (own := [sentence for of, sentence in said if of == stage])
    ]
    found += [
        {
            "heading": say(own["stage"]),
            "verdict": own["verdict"],
            "caveat": _caveat(own, say),
            "sentences": list(step(own, say)),
        }
        for own in findings["stages"]
    ]
    if missing := [
        say("missing", name=own["name"], cause=own["error"] or say("unfinished"))
        for own in findings["missing"]
    ]:
        found.insert(
            0, {"heading": say("scores"), "verdict": "incomplete", "caveat": "", "sentences": missing}
        )
    return found or [{"heading": say("verdict"), "verdict": "", "caveat": "", "sentences": [say("nothing")]}]


def headline(section: dict[str, Any], say: Words) -> str:
    verdict = say.space.join(filter(None, (say(section["verdict"]), section["caveat"])))
    return f"{section['heading']}: {verdict}" if verdict else str(section["heading"])


def _caveat(step: dict[str, Any], say: Words) -> str:
    worse = sum(own["verdict"] == "regressed" for own in step["comparisons"])
    return say("but", count=worse) if worse and step["verdict"] != "regressed" else ""
