"""Reads the answer in a model's reply: a letter, a final number, or a short text."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from string import ascii_uppercase

import regex  # its \w takes the vowel signs of Indic scripts

from ..scripts import UNSPACED

_MARKUP = re.compile(r"\\(?:text|textbf|mathbf|mathrm)\b|\\[()\[\]]|[*_`$]")
_ALONE = r"(?<![A-Za-z0-9'’°-])({})(?![A-Za-z0-9'’+#-]|\.[A-Za-z]\.)"
_OPEN, _CLOSE = r"""[\s:"'“‘(\[{【「]*""", r"""["'”’)\]}】」]*\s*"""
_OPTION = r"(?:(?i:option|choice|letter)|选项)?"
# From the surest sign to the weakest. Of each, the last in the reply counts.
_VERDICTS = (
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
_NUMBER = (
    r"(?:(?<![A-Za-z0-9_)\]])-)?"
    r"(?:(?<![\d.])\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?(?:/\d+(?!\.\d))?"
)
# Not if it only starts a sum.
_MARKED_NUMBER = (
    rf"(?:####|\\boxed\{{|(?i:answer)(?: is|:)|答案[是为:]+)[\s:]*({_NUMBER})(?![\d.,]*\d|\s*[-+*/x×=]\s*\d)"
)
_WORD = rf"[{UNSPACED}]|(?:(?<!\w)-)?\d+(?:[.:/]\d+)*|[^\W\d_{UNSPACED}]+[+#]*"


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def chosen(reply: str, choices: Sequence[str]) -> int | None:
    """Return the place of the choice that the reply settles on, or None if it names none or several."""
    text, letters = _MARKUP.sub("", _plain(reply)).strip(), ascii_uppercase[: len(choices)]
    if whole := re.fullmatch(rf"(?i)(?:answer(?: is)?|答案是?)?{_OPEN}([{letters}]){_CLOSE}[.。]?", text):
        return letters.index(whole[1].upper())
    quoted = [at for at, choice in enumerate(choices) if words(choice) and words(choice) == words(text)]
    if len(quoted) == 1:
        return quoted[0]
    # `A` and `I` before a plain word are words themselves.
    letter = r"(?![AI] (?!is |and |or |because |since |as |would |seems )[a-z])" + _ALONE.format(
        f"[{letters}]"
    )
    for verdict in _VERDICTS:
        pattern = verdict.format(open=_OPEN, close=_CLOSE, option=_OPTION, letter=letter)
        for match in reversed(list(re.finditer(pattern, text))):
            if re.match(rf"{_CLOSE}(?:or|and|或|和|、|/)\s*\(?{letter}", text[match.end() :]):
                return None
            if not re.match(_CLOSE + _DENIED_AFTER, text[match.end() :]):
                return letters.index(match[1] or match[2])
    named = [
        match
        for match in re.finditer(letter, text)
        if not re.match(_CLOSE + _DENIED_AFTER, text[match.end() :][:40])
        and not re.search(_DENIED_BEFORE, text[: match.start()][-20:])
    ]
    listed = re.findall(rf"(?m)^\(?([{letters}])[.):、]", text)
    opens = (
        named
        and named[0].start() <= 1
        and re.match(r"[.):、。,\n]", text[named[0].end() :])
        and len(set(listed)) < 2
    )
    if opens or len({match[1] for match in named}) == 1:
        return letters.index(named[0][1])
    said = f" {' '.join(words(text))} "
    quoted = [
        at for at, choice in enumerate(choices) if words(choice) and f" {' '.join(words(choice))} " in said
    ]
    return quoted[0] if len(quoted) == 1 and not named else None


def _figures(text: str) -> str:
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", _plain(text.replace("，", "， ")))
    return re.sub(r"\\?[$¥€£]|\*\*|\\[,!]", "", text.replace("{,}", ","))


def _value(number: str) -> Fraction | None:
    top, _, bottom = number.replace(",", "").partition("/")
    return (
        Fraction(top) / int(bottom or 1)
        if 0 < len(number) < 400 and top.strip("-") and int(bottom or 1)
        else None
    )


def final_number(reply: str) -> Fraction | None:
    """Return the number that the reply marks as its answer, or else its last."""
    text = _figures(reply)
    found = re.findall(_MARKED_NUMBER, text) or re.findall(_NUMBER, text)
    return _value(found[-1]) if found else None


def reference_number(reference: str) -> Fraction | None:
    """Return the number that a reference is, or that follows its `####`."""
    match = re.fullmatch(rf"\s*({_NUMBER})\s*%?\s*", _figures(final_text(reference)))
    return _value(match[1]) if match else None


def final_text(answer: str) -> str:
    return answer.rpartition("####")[2].strip()


def words(text: str) -> list[str]:
    """No case, width, punctuation or English articles, but `-5`, `1.5` and `C++` stay what they are."""
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|(?<=[a-z])['’.](?=[a-z])", "", _plain(text).casefold())
    found = regex.findall(_WORD, text)
    return [word for word in found if word not in ("a", "an", "the")] or found or text.split()
