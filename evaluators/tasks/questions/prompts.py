"""What a model is shown for an item, and which solved items come before it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from string import ascii_uppercase
from typing import NamedTuple

from ....schemas.errors import InputError
from ....schemas.requests import Question
from ...scorers.replies import reference_number
from ...scripts import is_chinese
from .layouts import Item


class _Words(NamedTuple):
    question: str
    answer: str
    gap: str  # before an answer
    header: str
    about: str
    for_letter: str
    for_number: str
    for_text: str


# The English prompts for choices are those of lm-eval's MMLU and ARC, since people compare with its numbers.
_ENGLISH = _Words(
    *("Question: ", "Answer:", " "),
    *("The following are multiple choice questions (with answers){}.\n\n", " about {}"),
    "Answer with the letter of the right choice.",
    "End your reply with the final number.",
    "Give only the answer.",
)
_CHINESE = _Words(
    *("问题：", "答案：", ""),
    *("以下是{}单项选择题，请选出其中的正确答案。\n\n", "关于{}的"),
    *("请回答正确选项的字母。", "请在最后给出最终的数字。", "请只给出答案。"),
)
_USUAL_TOKENS = {False: 256, True: 512}  # by whether the model chats


class Style(NamedTuple):
    method: str  # for choices: letter, text, reply or auto
    chat: bool
    bos: bool | None
    stop: tuple[str, ...]
    max_new_tokens: int | None

    def method_for(self, item: Item) -> str:
        if not item.choices:
            return "open"
        usual = "reply" if self.chat else "text" if item.is_arc else "letter"
        return usual if self.method == "auto" else self.method


def shots_for(item: Item, alike: Iterable[Item], others: Iterable[Item], count: int) -> list[Item]:
    """Return the first items of its kind that are no duplicate of it, from its category if possible."""

    def is_fair(shot: Item) -> bool:
        if bool(shot.choices) != bool(item.choices):
            return False
        if _folded(shot.passage + shot.question) != _folded(item.passage + item.question):
            return True
        # Many different items ask `Which of these is true?`.
        return bool(item.choices) and (
            _folded(_right_text(shot)) != _folded(_right_text(item))
            and set(map(_folded, shot.choices)) != set(map(_folded, item.choices))
        )

    pool = chain(alike, (other for other in others if other.category != item.category))
    found = list(islice(filter(is_fair, pool), count))
    if len(found) < count:
        raise InputError(
            f"--shots {count} needs that many other items of the same kind, and {item.place} has "
            f"{len(found)}. Lower it, or give more with --shots-from."
        )
    return found


def question_for(
    item: Item, shots: Sequence[Item], subject: str, chinese_file: bool, style: Style
) -> Question:
    own = "".join([item.question, *item.choices])
    chinese = is_chinese(own) or (chinese_file and not re.search("[A-Za-z]{2,} [A-Za-z]{2,} [A-Za-z]", own))
    words, method = _CHINESE if chinese else _ENGLISH, style.method_for(item)
    gap, header = "" if style.chat else words.gap, ""
    if method in ("letter", "reply"):
        header = words.header.format(
            words.about.format(subject) if subject and is_chinese(subject) == chinese else ""
        )
    options = {"letter": ascii_uppercase[: len(item.choices)], "text": item.choices}.get(method, ())
    return Question(
        item.place,
        _asked(item, words, method, style.chat),
        tuple(gap + option for option in options),
        header,
        tuple(
            (_passage(shot) + _asked(shot, words, method, style.chat), gap + _solution(shot, method))
            for shot in shots
        ),
        _passage(item),
        item.system,
        style.chat,
        style.bos,
        () if options else style.stop or _usual_stop(item, words, style.chat),
        0 if options else style.max_new_tokens or _USUAL_TOKENS[style.chat],
    )


def _asked(item: Item, words: _Words, method: str, chat: bool) -> str:
    if method in ("letter", "reply"):
        lines = [f"{letter}. {text}" for letter, text in zip(ascii_uppercase, item.choices, strict=False)]
        return "\n".join([item.question, *lines, words.for_letter if chat else words.answer])
    if chat and method == "open":
        is_number = reference_number(item.references[0]) is not None
        return f"{item.question}\n{words.for_number if is_number else words.for_text}"
    return f"{words.question}{item.question}\n{words.answer}"


def _usual_stop(item: Item, words: _Words, chat: bool) -> tuple[str, ...]:
    """A base model never stops by itself. It gets as many lines or paragraphs as the answer needs."""
    if chat:
        return ()
    answers = "".join(item.references)
    ends = ("\n",) if "\n" not in answers else ("\n\n",) if "\n\n" not in answers else ()
    if item.references and reference_number(item.references[0]) is not None:
        ends = ("\n\n",)
    return (*ends, f"\n{words.question.strip()}")


def _passage(item: Item) -> str:
    return item.passage and f"{item.passage}\n"


def _solution(item: Item, method: str) -> str:
    if item.right is None:
        return item.references[0]
    return _right_text(item) if method == "text" else ascii_uppercase[item.right]


def _right_text(item: Item) -> str:
    return item.choices[item.right or 0]


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".?!:。_()")
