"""The tokenizers. `13a` and `zh` give sacreBLEU's tokens."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from string import ascii_lowercase, digits

from ...scripts import UNSPACED, is_chinese, is_other_unspaced

_SYMBOLS = r"!-&(-+/:-@\[-`{-~"
# What sacreBLEU takes for Chinese: characters, their punctuation, and most other symbols.
_CHINESE = "\u2001-\u2a6d\u2e80-\u2fdf\u2ff0-\u303f\u3100-\u312f\u31a0-\u31ef\u3200-\u4db5\u4e00-\u9fbb"
_CHINESE += "\uf900-\ufa2d\ufa30-\ufa6a\ufa70-\ufad9\ufe10-\ufe1f\ufe30-\ufe4f\uff00-\uffef"
_ENTITIES = (("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">"))
_STOPS_BEFORE_DIGIT = re.compile(r"[.,](?<![.,][.,])[.,]+(?=[0-9])")
_CODE_TOKEN = re.compile(r"(?:[A-Z0-9_]|[a-z]+(?![A-Za-z]))+[a-z]*|[a-z]+|\S")
_UNIFY_QUOTES = str.maketrans("'\"", "``")
_NON_WORD_TO_SPACE = bytes(byte if chr(byte) in ascii_lowercase + digits else ord(" ") for byte in range(256))


@cache
def _separator_pattern(symbols: str) -> re.Pattern[str]:
    """A symbol, a dash after a digit, or a stop or comma that is not inside a number."""
    return re.compile(rf"([{symbols}.,\-](?:(?<![.,\-])|(?<=[0-9]-)|(?<=[.,])(?=[^0-9])|(?<=[^0-9.,][.,])))")


def _detach_last_stop(run: re.Match[str]) -> str:
    """sacreBLEU takes a run of stops two at a time, so the last one may stay on the number after it."""
    after_word = run.start() > 0 and run.string[run.start() - 1] not in digits
    # The character before the run, unless it is a digit, pairs up with the first stop.
    paired_length = len(run[0]) + 1 if after_word else len(run[0])
    return run[0] + " " if paired_length % 2 == 0 else run[0]


def _split_punctuation(text: str, symbols: str) -> list[str]:
    text = _STOPS_BEFORE_DIGIT.sub(_detach_last_stop, text)
    return " ".join(_separator_pattern(symbols).split(text)).split()


def _13a(text: str) -> list[str]:
    text = text.rstrip().replace("<skipped>", "").replace("-\n", "")
    if "&" in text:
        for entity, character in _ENTITIES:
            text = text.replace(entity, character)
    return _split_punctuation(f" {text} ", _SYMBOLS)


def _zh(text: str) -> list[str]:
    return _split_punctuation(text.strip(), _SYMBOLS + _CHINESE)


def _unspaced(text: str) -> list[str]:
    """As `zh`, and each character of any script without spaces is a token, with its combining marks."""
    return _zh(" ".join(_unspaced_splitter()(text.replace("\u200b", " "))))


@cache
def _unspaced_splitter() -> Callable[[str], list[str]]:
    import regex

    return regex.compile(rf"([{UNSPACED}]\p{{M}}*)").split  # type: ignore[no-any-return]


def _code(text: str) -> list[str]:
    """Every symbol is a token, camelCase is split, and both kinds of quote are one."""
    return _CODE_TOKEN.findall(text.translate(_UNIFY_QUOTES))


def _words(text: str) -> list[str]:
    """Letters and digits in any script, without case. A script with no spaces goes by characters."""
    if text.isascii():
        return text.lower().encode().translate(_NON_WORD_TO_SPACE).decode().split()
    return _word_finder()(unicodedata.normalize("NFKC", text).casefold())


@cache
def _word_finder() -> Callable[[str], list[str]]:
    import regex  # it knows the combining marks of Indic scripts and Arabic

    pattern = rf"(?V1)[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+"
    return regex.compile(pattern).findall  # type: ignore[no-any-return]


TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "13a": _13a,
    "zh": _zh,
    "unspaced": _unspaced,
    "code": _code,
    "words": _words,
    "none": str.split,
}
# Added to a tokenizer's name when a minority of the pairs need another one. Results show the whole name.
_FOR_CHINESE = ", or zh for Chinese pairs"
_FOR_UNSPACED = ", or unspaced for pairs without spaces"


@dataclass(frozen=True)
class Splitter:
    name: str  # a key of TOKENIZERS, perhaps followed by _FOR_CHINESE and _FOR_UNSPACED

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        """Tokenize a prediction and its references, all with the same tokenizer."""
        name = self.name.partition(",")[0]
        if _FOR_UNSPACED in self.name and any(map(is_other_unspaced, texts[1:])):
            name = "unspaced"
        elif _FOR_CHINESE in self.name and any(map(is_chinese, texts[1:])):
            name = "zh"
        return list(map(TOKENIZERS[name], texts))


def detect_tokenizer(pairs: Sequence[Sequence[str]]) -> str:
    """Choose a tokenizer by the references' script alone, so that two systems are split alike."""
    unspaced = sum(any(map(is_other_unspaced, texts[1:])) for texts in pairs)
    if unspaced and 2 * unspaced >= len(pairs):
        return "unspaced"
    chinese = sum(any(map(is_chinese, texts[1:])) for texts in pairs)
    name = "zh" if chinese and 2 * chinese >= len(pairs) else "13a"
    if chinese and name != "zh":
        name += _FOR_CHINESE
    return name + _FOR_UNSPACED if unspaced else name
