"""Reads the answer in a model's reply: a letter, a final number, or a short text."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from string import ascii_uppercase

import regex  # its \w takes the vowel signs of Indic scripts

from ..scripts import UNSPACED

_MARKUP = re.compile(r"\\(?:text|textbf|mathbf|mathrm)\b|\\[()\[\]]|[*_`$]")
_STANDALONE = r"(?<![A-Za-z0-9'’°-])({})(?![A-Za-z0-9'’+#-]|\.[A-Za-z]\.)"
_OPEN = r"""[\s:"'“‘(\[{【「]*"""
_CLOSE = r"""["'”’)\]}】」]*\s*"""
_OPTION = r"(?:(?i:option|choice|letter)|选项)?"
# Ways to state an answer, from the most explicit to the least. The last match of a pattern counts.
_ANSWER_STATEMENTS = (
    r"(?:(?<!wrong )(?<!incorrect )(?i:answer)(?: (?:to|for) th\w+ \w+)?"
    r"(?: is| would be| must be| should be|\s*[:=])"
    r"|(?<!错误)(?<!错误的)答案(?:应该|应当|应|就)?[是为选:]?|\\boxed){open}{option}{open}{letter}",
    r"(?:\b(?i:correct|right|best) (?i:option|choice|one)(?: is|:)"
    r"|(?i:I(?: would|'d)? (?:choose|pick|select))"
    r"|(?<!不)正确的?(?:选项|一项)?[是为:]"
    r"|(?<![不别])(?<!不能)(?<!不应)(?<!不应该)选择?(?!项)){open}{option}{open}{letter}"
    r"|{letter}{close}(?:is (?:the )?(?:correct|right|best|answer|true)"
    r"|选?项?(?:才|就)?是?(?:对的|正确|符合题意))",
)
_DENIED_AFTER = r"\s*选?项?(?:不|错|是错|是不|(?:is|are)(?:n't| not| wrong| incorrect| false))"
_DENIED_BEFORE = r"(?:\b[Nn]ot|n't|不是|不选|排除)\s*(?:option|选项)?\s*\(?\Z"
# How far from a letter a denial is looked for, which keeps a long reply with many letters fast.
_DENIAL_CHARACTERS_BEFORE = 20
_DENIAL_CHARACTERS_AFTER = 40
_MAX_NUMBER_CHARACTERS = 400  # a longer one is a runaway generation
_NUMBER = (
    r"(?:(?<![A-Za-z0-9_)\]])-)?"
    r"(?:(?<![\d.])\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?(?:/\d+(?!\.\d))?"
)
# A number that the reply marks as its answer, unless a calculation goes on after it.
_MARKED_NUMBER = (
    rf"(?:####|\\boxed\{{|(?i:answer)(?: is|:)|答案[是为:]+)[\s:]*({_NUMBER})(?![\d.,]*\d|\s*[-+*/x×=]\s*\d)"
)
_WORD = rf"[{UNSPACED}]|(?:(?<!\w)-)?\d+(?:[.:/]\d+)*|[^\W\d_{UNSPACED}]+[+#]*"


def _normalize(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def chosen(reply: str, choices: Sequence[str]) -> int | None:
    """Return the index of the choice that the reply settles on, or None if it names none or several."""
    text = _MARKUP.sub("", _normalize(reply)).strip()
    letters = ascii_uppercase[: len(choices)]

    # The whole reply is a letter, or the text of a choice.
    if match := re.fullmatch(rf"(?i)(?:answer(?: is)?|答案是?)?{_OPEN}([{letters}]){_CLOSE}[.。]?", text):
        return letters.index(match[1].upper())
    reply_words = words(text)
    choice_words = [words(choice) for choice in choices]
    if reply_words and choice_words.count(reply_words) == 1:
        return choice_words.index(reply_words)

    # It states its answer. `A` and `I` before a plain word are words themselves, and not letters.
    letter = r"(?![AI] (?!is |and |or |because |since |as |would |seems )[a-z])"
    letter += _STANDALONE.format(f"[{letters}]")
    for statement in _ANSWER_STATEMENTS:
        pattern = statement.format(open=_OPEN, close=_CLOSE, option=_OPTION, letter=letter)
        for match in reversed(list(re.finditer(pattern, text))):
            rest = text[match.end() :]
            if re.match(rf"{_CLOSE}(?:or|and|或|和|、|/)\s*\(?{letter}", rest):
                return None
            if not re.match(_CLOSE + _DENIED_AFTER, rest):
                return letters.index(match[1] or match[2])

    # It starts with a letter, or mentions only one.
    mentions = [match for match in re.finditer(letter, text) if not _is_denied(text, match)]
    if mentions:
        if _opens_reply(text, mentions[0], letters) or len({match[1] for match in mentions}) == 1:
            return letters.index(mentions[0][1])
        return None

    # It mentions no letter, but quotes one choice.
    quoted = [index for index, phrase in enumerate(choice_words) if phrase and _contains(reply_words, phrase)]
    return quoted[0] if len(quoted) == 1 else None


def _is_denied(text: str, mention: re.Match[str]) -> bool:
    """Return whether the reply rules this letter out, as in "not B" or "B is wrong"."""
    before = text[: mention.start()][-_DENIAL_CHARACTERS_BEFORE:]
    after = text[mention.end() :][:_DENIAL_CHARACTERS_AFTER]
    return bool(re.match(_CLOSE + _DENIED_AFTER, after) or re.search(_DENIED_BEFORE, before))


def _opens_reply(text: str, mention: re.Match[str], letters: str) -> bool:
    """Return whether the reply starts like "B. Because", and is not just listing the choices."""
    if mention.start() > 1 or not re.match(r"[.):、。,\n]", text[mention.end() :]):
        return False
    listed_letters = re.findall(rf"(?m)^\(?([{letters}])[.):、]", text)
    return len(set(listed_letters)) < 2


def _contains(text: list[str], phrase: list[str]) -> bool:
    return f" {' '.join(phrase)} " in f" {' '.join(text)} "


def _simplify_numbers(text: str) -> str:
    """Write LaTeX's fractions and separators plainly, and drop currency signs and bold marks."""
    text = _normalize(text.replace("，", "， "))  # a Chinese comma never groups digits
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    return re.sub(r"\\?[$¥€£]|\*\*|\\[,!]", "", text.replace("{,}", ","))


def _parse_number(number: str) -> Fraction | None:
    numerator, _, denominator = number.replace(",", "").partition("/")
    if len(number) >= _MAX_NUMBER_CHARACTERS or not numerator.strip("-"):
        return None
    divisor = int(denominator or 1)
    return Fraction(numerator) / divisor if divisor else None


def final_number(reply: str) -> Fraction | None:
    """Return the number that the reply marks as its answer, or else its last."""
    text = _simplify_numbers(reply)
    numbers = re.findall(_MARKED_NUMBER, text) or re.findall(_NUMBER, text)
    return _parse_number(numbers[-1]) if numbers else None


def reference_number(reference: str) -> Fraction | None:
    """Return the number that a reference is, or that follows its `####`."""
    match = re.fullmatch(rf"\s*({_NUMBER})\s*%?\s*", _simplify_numbers(final_text(reference)))
    return _parse_number(match[1]) if match else None


def final_text(answer: str) -> str:
    return answer.rpartition("####")[2].strip()


def words(text: str) -> list[str]:
    """Return the words, without case, punctuation or articles. `-5`, `1.5` and `C++` stay whole."""
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|(?<=[a-z])['’.](?=[a-z])", "", _normalize(text).casefold())
    all_words = regex.findall(_WORD, text)
    return [word for word in all_words if word not in ("a", "an", "the")] or all_words or text.split()
