"""From a model's answers to a score for each capability, and their average."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from ....schemas.requests import Answer, Assessment
from ....schemas.results import Metric, Scores
from ....schemas.rows import places_by_name
from ...metrics.similarity.scoring import Comparison
from ...metrics.statistics import average, bounded_mean
from ...reasoning import answer_start
from ...scorers.replies import chosen, final_number, final_text, reference_number, words
from .layouts import Item


def grade(
    items: Sequence[Item],
    methods: Sequence[str],
    answers: Sequence[Answer],
    metrics: Sequence[str],
    language: str | None,
    seed: int,
) -> Assessment:
    added = [_graded(*parts) for parts in zip(items, methods, answers, strict=True)]
    open_places = [at for at, item in enumerate(items) if not item.choices]
    comparison = Comparison(
        [(added[at]["prediction"] or "", *items[at].references) for at in open_places],
        ["rouge_l", *metrics] if open_places else [],
        language,
    )
    for at, values in zip(open_places, comparison.pair_values(), strict=False):
        added[at] |= values
    categories = places_by_name(item.category or "other" for item in items)
    pairs = {at: pair for pair, at in enumerate(open_places)}
    groups, mains, marks = {}, [], {}
    for category, places in categories.items():
        found = _shares([added[at] for at in places], [bool(items[at].choices) for at in places])
        if own := [pairs[at] for at in places if at in pairs]:
            found |= comparison.metrics(seed, own)
        groups[category] = Scores(found, len(places))
        for at in places:
            marks[at] = items[at].key, _shown(items[at]), *_main_score(added[at], "number_match" in found)
        mains.append(bounded_mean([marks[at][3] for at in places]))
    names = dict.fromkeys(name for scores in groups.values() for name in scores.metrics)
    overall = {
        name: average([g.metrics[name] for g in groups.values() if name in g.metrics]) for name in names
    }
    is_suite = len(groups) > 1
    lines = [
        item.fields | ({"category": item.category} if item.category else {}) | own
        for item, own in zip(items, added, strict=True)
    ]
    return Assessment(
        {"average": average(mains)} | overall if is_suite else overall,
        groups if is_suite else {},
        [marks[at] for at in range(len(items))],
        lines,
        _notes(added) + (comparison.notes() if open_places else []),
        {"methods": sorted(set(methods))} | (comparison.described() if open_places else {}),
    )


def _graded(item: Item, method: str, answer: Answer) -> dict[str, Any]:
    if answer.loglikelihoods:
        scores = answer.loglikelihoods
        line = {"loglikelihoods": scores} | _choice(item, scores.index(max(scores)))
        if method == "text":
            per_character = [score / len(text) for score, text in zip(scores, item.choices, strict=True)]
            line["correct_norm"] = _choice(item, per_character.index(max(per_character)))["correct"]
        return line
    start = answer_start(answer.text)
    said = None if start is None else answer.text[start:].strip()
    line = {"reply": answer.text, "truncated": answer.truncated or said is None}
    if item.choices:
        return line | _choice(item, chosen(said or "", item.choices))
    final = words(final_text(said or ""))
    exact = bool(final) and any(final == words(final_text(reference)) for reference in item.references)
    line |= {"prediction": said, "exact_match": exact, "correct": exact}
    numbers = [reference_number(reference) for reference in item.references]
    if None not in numbers:
        line["number_match"] = line["correct"] = final_number(said or "") in numbers
    return line


def _choice(item: Item, place: int | None) -> dict[str, Any]:
    return {"prediction": None if place is None else ascii_uppercase[place], "correct": place == item.right}


def _shares(lines: list[dict[str, Any]], have_choices: list[bool]) -> dict[str, Metric]:
    choices = [line for line, has in zip(lines, have_choices, strict=True) if has]
    others = [line for line, has in zip(lines, have_choices, strict=True) if not has]
    shares = (
        ("accuracy", "correct", choices),
        ("accuracy_norm", "correct_norm", choices),
        ("exact_match", "exact_match", others),
        ("number_match", "number_match", others),
    )
    return {
        name: bounded_mean([line[key] for line in own])
        for name, key, own in shares
        if own and all(key in line for line in own)
    }


def _main_score(line: dict[str, Any], by_number: bool) -> tuple[str, float]:
    if "exact_match" not in line:
        return "accuracy", float(line["correct"])
    return ("number_match", float(line["correct"])) if by_number else ("rouge_l", float(line["rouge_l"]))


def _shown(item: Item) -> str:
    choices = [
        f"{ascii_uppercase[at]}. {text}" + " ✓" * (at == item.right) for at, text in enumerate(item.choices)
    ]
    return "\n".join(
        filter(None, (item.passage, item.question, *choices, *(f"✓ {own}" for own in item.references)))
    )


def _notes(lines: list[dict[str, Any]]) -> list[str]:
    counts = {
        "were cut off by --max-new-tokens or the model's window": sum(
            line.get("truncated", 0) for line in lines
        ),
        "gave no answer, and count as wrong": sum(line["prediction"] is None for line in lines),
    }
    return [f"{count} of {len(lines)} replies {what}." for what, count in counts.items() if count]
