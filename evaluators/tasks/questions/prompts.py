"""Builds the prompt that a model is shown for a question."""

import re
from string import ascii_uppercase
from typing import NamedTuple

from ....schemas.items import Item
from ....schemas.requests import Question
from ...scorers.answer_extraction import reference_number
from ...scripts import is_chinese
from .shots import ItemInContext


class _Wording(NamedTuple):
    question: str
    answer: str
    gap: str  # before an answer
    header: str
    about: str
    ask_for_letter: str
    ask_for_number: str
    ask_for_text: str


# The English prompts for choices are those of lm-eval's MMLU and ARC, since people compare with its numbers.
_ENGLISH = _Wording(
    question="Question: ",
    answer="Answer:",
    gap=" ",
    header="The following are multiple choice questions (with answers){}.\n\n",
    about=" about {}",
    ask_for_letter="Answer with the letter of the right choice.",
    ask_for_number="End your reply with the final number.",
    ask_for_text="Give only the answer.",
)
_CHINESE = _Wording(
    question="问题：",
    answer="答案：",
    gap="",
    header="以下是{}单项选择题，请选出其中的正确答案。\n\n",
    about="关于{}的",
    ask_for_letter="请回答正确选项的字母。",
    ask_for_number="请在最后给出最终的数字。",
    ask_for_text="请只给出答案。",
)
_ENGLISH_PHRASE = re.compile("[A-Za-z]{2,} [A-Za-z]{2,} [A-Za-z]")
_BASE_NEW_TOKENS, _CHAT_NEW_TOKENS = 256, 512


class PromptStyle(NamedTuple):
    method: str  # for choices: letter, text, reply or auto
    chat: bool
    bos: bool | None
    stop: tuple[str, ...]
    max_new_tokens: int | None

    def method_for(self, item: Item) -> str:
        if not item.choices:
            return "open"
        if self.method != "auto":
            return self.method
        if self.chat:
            return "reply"
        return "text" if item.is_arc else "letter"


def question_for(context: ItemInContext, style: PromptStyle) -> Question:
    item = context.item
    method = style.method_for(item)
    wording = _wording(context)
    gap = "" if style.chat else wording.gap
    shots = tuple(
        (_passage(shot) + _question_text(shot, wording, method, style.chat), gap + _solution(shot, method))
        for shot in context.shots
    )
    continuations: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    max_new_tokens = 0
    if method == "letter":
        continuations = tuple(gap + letter for letter in ascii_uppercase[: len(item.choices)])
    elif method == "text":
        continuations = tuple(gap + text for text in item.choices)
    elif style.chat:
        stop = style.stop
        max_new_tokens = style.max_new_tokens or _CHAT_NEW_TOKENS
    else:
        stop = style.stop or _base_model_stop(item, wording)
        max_new_tokens = style.max_new_tokens or _BASE_NEW_TOKENS
    return Question(
        name=item.place,
        text=_question_text(item, wording, method, style.chat),
        continuations=continuations,
        header=_header(context.subject, wording) if method in ("letter", "reply") else "",
        shots=shots,
        passage=_passage(item),
        system=item.system,
        chat=style.chat,
        bos=style.bos,
        stop=stop,
        max_new_tokens=max_new_tokens,
    )


def _wording(context: ItemInContext) -> _Wording:
    """In a Chinese file, an item of formulas or code is Chinese too."""
    text = "".join([context.item.question, *context.item.choices])
    if is_chinese(text) or (context.in_chinese_file and not _ENGLISH_PHRASE.search(text)):
        return _CHINESE
    return _ENGLISH


def _header(subject: str, wording: _Wording) -> str:
    """The subject is named only if it is in the prompt's language."""
    if subject and is_chinese(subject) == (wording is _CHINESE):
        return wording.header.format(wording.about.format(subject))
    return wording.header.format("")


def _question_text(item: Item, wording: _Wording, method: str, chat: bool) -> str:
    if method in ("letter", "reply"):
        lines = [f"{letter}. {text}" for letter, text in zip(ascii_uppercase, item.choices, strict=False)]
        return "\n".join([item.question, *lines, wording.ask_for_letter if chat else wording.answer])
    if not (chat and method == "open"):
        return f"{wording.question}{item.question}\n{wording.answer}"
    if not item.references:  # only the user's scorer knows what a good reply is
        return item.question
    return f"{item.question}\n{wording.ask_for_number if _wants_number(item) else wording.ask_for_text}"


def _base_model_stop(item: Item, wording: _Wording) -> tuple[str, ...]:
    """A base model never stops by itself. It gets as many lines or paragraphs as the answer needs."""
    next_question = f"\n{wording.question.strip()}"
    answers = "".join(item.references)
    if _wants_number(item):
        return "\n\n", next_question
    if "\n\n" in answers or not (item.references or item.choices):
        return (next_question,)
    return "\n\n" if "\n" in answers else "\n", next_question


def _wants_number(item: Item) -> bool:
    return bool(item.references) and reference_number(item.references[0]) is not None


def _passage(item: Item) -> str:
    return f"{item.passage}\n" if item.passage else ""


def _solution(shot: Item, method: str) -> str:
    if shot.right is None:
        return shot.references[0]
    return shot.choices[shot.right] if method == "text" else ascii_uppercase[shot.right]
