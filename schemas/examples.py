"""Reads a row as a training example, for comparing it with others.

An example is more than the turns that a model reads: its passage, choices, label, images and rejected reply
also tell it from another. They all become turns here.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Self

from . import conversations
from .conversations import Turns, as_text
from .rows import Row, field_names

SYSTEM_ROLES = ("system", "developer")  # they come before the question, and are often the same in every row
REPLY_ROLES = ("assistant", "function_call", "rejected")
_INPUT_FIELDS = {
    *conversations.QUESTION_FIELDS,
    *("input", "text", "content", "document", "body", "code", "文本", "内容", "正文"),
    *("context", "contexts", "passage", "passages", "documents", "table", "schema"),
    *("choices", "options", "选项", *"abcde"),
}
_RESULT_FIELDS = (*conversations.REPLY_FIELDS, "code", "summary", "translation", "target")  # a text's output
_SECOND_TEXT_FIELDS = ("question", "问题", "query", "text_pair", "text2", "text_b", "hypothesis", "claim")
_LABEL_FIELDS = ("label", "labels", "标签", "kto_tag")
# A row with none of these is no example.
FIELDS = frozenset((*conversations.FIELDS, *_RESULT_FIELDS, *_SECOND_TEXT_FIELDS, *_LABEL_FIELDS))
_MEDIA_FIELDS = ("image", "images", "video", "videos", "audio", "audios")
_READ_FIELDS = (*conversations.TURN_FIELDS, "system", "history")  # already among the turns
# Any other field counts if it holds prose, unless its name marks it as metadata.
_PROSE_SAMPLE = 200  # characters that are looked at
_PROSE = re.compile(r"[a-zA-Z]\S*\s+\S+\s+\S+\s+[a-zA-Z]|[^\0-\x7f]{6}")
_METADATA_NAME = re.compile(
    "(^|_)(id|url|note|tag)s?$|source|origin|meta|categor|topic|subject|dataset|file|time|date|author|licen|"
    "comment|来源|类别|分类|时间|备注"
)

# A role's special token, as in `<|user|>`, or its name after one, as in `<|im_start|>user`.
_ROLE_TOKEN = r"<(?:[|｜]?(?:im_)?(?i:{0})(?:_TOKEN)?[|｜]?>|(?:\|\w+\|?|\w+_turn)>(?:{0}))"
# The other ways in which a turn opens, in a conversation that is written out as one text.
_QUESTION_OPENINGS = (
    *("[INST]", "### Instruction:", "### Human:", "### User:", "### Question:"),
    *("\nUser:", "\nUSER:", "\nHuman:", "\nQuestion:", "\n用户：", "\n问题：", "\n问："),
)
_REPLY_OPENINGS = (
    *("[/INST]", "### Response:", "### Assistant:", "### Answer:"),
    *("\nAssistant:", "\nASSISTANT:", "\nAnswer:", "\n助手：", "\n答案：", "\n回答：", "\n答："),
)
_QUESTION_PATTERNS = (_ROLE_TOKEN.format("user|human|用户"), *map(re.escape, _QUESTION_OPENINGS))
_REPLY_PATTERNS = (_ROLE_TOKEN.format("assistant|model|chatbot|bot|AI"), *map(re.escape, _REPLY_OPENINGS))
_REPLY_OPENING = re.compile("|".join(_REPLY_PATTERNS))
_OPENING = re.compile(f"({'|'.join(_QUESTION_PATTERNS + _REPLY_PATTERNS)})")


class Example(str):
    """An example's text, which also knows the turns that it is compared by."""

    turns: Turns

    @classmethod
    def of(cls, text: str, turns: Turns) -> Self:
        example = cls(text)
        example.turns = turns
        return example


def turns_of(text: str) -> Turns | None:
    """Return None for plain text."""
    return text.turns if isinstance(text, Example) else _split_chat_text(text)


def whole_text(text: str) -> str:
    """Return all of an example, with its passage, choices and rejected reply. System turns come last."""
    if not isinstance(text, Example):
        return text
    turns = sorted(text.turns, key=lambda turn: turn[0] in SYSTEM_ROLES)
    return "\n".join(content for _, content in turns)


def read_example(row: Row, text: str = "") -> Example | None:
    """Return None if the row is plain text.

    `text` is the row's plain text field, if it has one: the example in a chat template, or else its passage.
    """
    turns = conversations.read_turns(row) or _preference_pair(row) or _text_and_result(row, text)
    if not turns:
        return None
    transcript = "\n".join(content for _, content in turns)
    extras = list(_other_fields(row, turns, transcript))
    for message in conversations.turn_rows(row) or ():
        for part in conversations.parts(message):
            if conversations.is_media(part):
                extras.append(_media_turn(part.value))
        if reasoning := message.get("reasoning_content"):
            extras.append(("assistant", as_text(reasoning)))
    inputs = [turn for turn in extras if turn[0] not in REPLY_ROLES]
    replies = [turn for turn in extras if turn[0] in REPLY_ROLES]
    return Example.of(text or transcript, (*inputs, *turns, *replies))


def _other_fields(row: Row, turns: Turns, transcript: str) -> Iterator[tuple[str, str]]:
    """Yield a turn for each field that adds something to `turns`, in the order of the fields' names."""
    nothing_new: list[object] = [None, "", "[]", [], {}, *(text for _, text in turns)]
    for name in sorted(field_names(tuple(row.value))):
        if name in _READ_FIELDS:
            continue
        value = row.get(name)
        if value in nothing_new:
            continue
        if name in _MEDIA_FIELDS:
            yield _media_turn(value)
        elif name in _LABEL_FIELDS:
            yield "label", str(value)
        elif name in ("tools", "functions"):
            yield "system", as_text(value)
        elif name == "rejected":
            yield "rejected", conversations.read_replies(row, name)[-1][1]
        elif name in conversations.REPLY_FIELDS:
            reply = conversations.read_replies(row, name)[-1]
            if reply not in turns:
                yield reply
        elif name in _INPUT_FIELDS or (isinstance(value, str) and _is_prose(name, value)):
            text = as_text(value)
            is_in_transcript = f"\n{text}\n" in f"\n{transcript}\n"
            if is_in_transcript or conversations.messages(row, name):
                continue
            # A `text` that holds all the turns adds only their template, which is like a system prompt.
            is_template = name == "text" and _contains_turns(text, turns)
            yield ("system" if is_template else "user"), text


def _is_prose(name: str, value: str) -> bool:
    return not _METADATA_NAME.search(name) and bool(_PROSE.search(value[:_PROSE_SAMPLE]))


def _contains_turns(text: str, turns: Turns) -> bool:
    return all(line.strip() in text for _, content in turns for line in content.split("\n"))


def _split_chat_text(text: str) -> Turns | None:
    """Split a text in a chat template into turns. Return None unless a question comes before a reply."""
    if not _REPLY_OPENING.search(text):
        return None
    preamble, *pieces = _OPENING.split("\n" + text)
    openings, contents = pieces[::2], pieces[1::2]
    roles = ["assistant" if _REPLY_OPENING.match(opening) else "user" for opening in openings]
    if roles[0] != "user":
        return None
    return (("user", preamble), *zip(roles, contents, strict=True))


def _preference_pair(row: Row) -> Turns | None:
    """Read a pair that has no prompt field. `chosen` may then be a whole conversation as one text."""
    if isinstance(row.get("chosen"), str) and "rejected" in row:
        return _split_chat_text(row.text("chosen")) or (("assistant", row.text("chosen")),)
    return None


def _text_and_result(row: Row, text: str) -> Turns | None:
    """A text is an example if it has a second text, a result or a label, as MBPP's has its `code`."""
    if not text:
        return None
    if isinstance(row.get(*_SECOND_TEXT_FIELDS), str):
        return ("user", text), ("user", row.text(*_SECOND_TEXT_FIELDS))
    for name in _RESULT_FIELDS:
        result = row.get(name)
        if isinstance(result, (str, int, float)) and result not in ("", text):
            is_identifier = name == "code" and len(str(result).split()) == 1
            if not is_identifier:
                return ("user", text), ("assistant", str(result))
    return None if row.get(*_LABEL_FIELDS) is None else (("user", text),)


def _media_turn(value: object) -> tuple[str, str]:
    """An image, a video or a sound is compared by its hash."""
    return "media", hashlib.sha256(as_text(value).encode(errors="replace")).hexdigest()[:16]
