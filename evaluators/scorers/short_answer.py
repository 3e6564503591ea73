"""Grades the reply to an open question against its references. The scorers differ in the main metric."""

from ...schemas.errors import InputError
from ...schemas.evaluation import Output, Score
from ...schemas.items import Item
from ..metrics.similarity.scoring import score_pair
from ..reasoning import final_reply
from .answer_extraction import final_number, final_text, reference_number, words


def score_exact_match(item: Item, output: Output) -> Score:
    answer, matches = _matches(item, output)
    return Score(matches["exact_match"], "exact_match", matches["exact_match"], answer, values=matches)


def score_number(item: Item, output: Output) -> Score:
    answer, matches = _matches(item, output)
    if "number_match" not in matches:
        raise item.error(
            f"the scorer `number` needs a number as the `answer`, not {item.references[0]!r:.60}"
        )
    return Score(matches["number_match"], "number_match", matches["number_match"], answer, values=matches)


def score_rouge_l(item: Item, output: Output) -> Score:
    answer, matches = _matches(item, output)
    try:
        rouge_l = score_pair((answer or "", *item.references), "rouge_l", None)
    except InputError as error:  # it is too long
        raise item.error(str(error)) from None
    is_right = matches.get("number_match", matches["exact_match"])
    return Score(rouge_l, "rouge_l", is_right, answer, values=matches | {"rouge_l": rouge_l})


def has_number_answer(item: Item) -> bool:
    return all(reference_number(reference) is not None for reference in item.references)


def _matches(item: Item, output: Output) -> tuple[str | None, dict[str, bool]]:
    """Return the reply without its reasoning, and whether it matches as a text and as a number."""
    if not item.references:
        raise item.error("this scorer is for open questions, and the item has choices. Use `choice`.")
    answer = final_reply(output.text)
    answer_words = words(final_text(answer or ""))
    is_exact = any(answer_words == words(final_text(reference)) for reference in item.references)
    matches = {"exact_match": bool(answer_words) and is_exact}
    numbers = [reference_number(reference) for reference in item.references]
    if None not in numbers:
        matches["number_match"] = final_number(answer or "") in numbers
    return answer, matches
