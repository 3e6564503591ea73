"""All that makes a training example what it is, which is more than the turns that a model reads."""

import hashlib
import re
from collections.abc import Iterator
from typing import Self

from . import conversations
from .conversations import Turns, as_text
from .rows import Row, field_names

SETTING_ROLES = ("system", "developer")  # what is said before the question, and often to every row
REPLY_ROLES = ("assistant", "function_call", "rejected")
_GIVEN_FIELDS = {
    *conversations.QUESTION_FIELDS,
    *("input", "text", "content", "document", "body", "code", "文本", "内容", "正文"),
    *("context", "contexts", "passage", "passages", "documents", "table", "schema"),
    *("choices", "options", "选项", *"abcde"),
}
_RESULT_FIELDS = (*conversations.REPLY_FIELDS, "code", "summary", "translation", "target")  # of a text
_SECOND_TEXT_FIELDS = ("question", "问题", "query", "text_pair", "text2", "text_b", "hypothesis", "claim")
_LABEL_FIELDS = ("label", "labels", "标签", "kto_tag")
# A row with none of these is no example.
FIELDS = frozenset((*conversations.FIELDS, *_RESULT_FIELDS, *_SECOND_TEXT_FIELDS, *_LABEL_FIELDS))
_MEDIA_FIELDS = ("image", "images", "video", "videos", "audio", "audios")
_READ_FIELDS = (*conversations.TURN_FIELDS, "system", "history")
# Any other field counts if it holds prose, unless its name says that it only describes the row.
_PROSE = re.compile(r"[a-zA-Z]\S*\s+\S+\s+\S+\s+[a-zA-Z]|[^\0-\x7f]{6}")
_ABOUT_THE_ROW = re.compile(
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
    return text.turns if isinstance(text, Example) else _written_turns(text)


def whole_text(text: str) -> str:
    """With an example's passage, choices and rejected reply. Its setting comes last."""
    if not isinstance(text, Example):
        return text
    return "\n".join(said for _, said in sorted(text.turns, key=lambda turn: turn[0] in SETTING_ROLES))


def read_example(row: Row, text: str = "") -> Example | None:
    """`text` is what the row has in a field for plain text: the example written out, or else its passage."""
    if not (turns := conversations.read_turns(row) or _bare_pair(row) or _text_and_result(row, text)):
        return None
    said = "\n".join(said for _, said in turns)
    others = list(_other_fields(row, turns, said))
    for message in conversations.turn_rows(row) or ():
        others += [
            _media(part.value) for part in conversations.parts(message) if conversations.is_media(part)
        ]
        if reasoning := message.get("reasoning_content"):
            others.append(("assistant", as_text(reasoning)))
    given = [turn for turn in others if turn[0] not in REPLY_ROLES]
    replied = [turn for turn in others if turn[0] in REPLY_ROLES]
    return Example.of(text or said, (*given, *turns, *replied))


def _other_fields(row: Row, turns: Turns, said: str) -> Iterator[tuple[str, str]]:
    """Yield, as turns and in the order of their names, the fields that add to what is said."""
    known: list[object] = [None, "", "[]", [], {}, *(text for _, text in turns)]
    for name in sorted(field_names(tuple(row.value))):
        if name in _READ_FIELDS or (value := row.get(name)) in known:
            continue
        if name in _MEDIA_FIELDS:
            yield _media(value)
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
        elif name in _GIVEN_FIELDS or (isinstance(value, str) and _is_prose(name, value)):
            text = as_text(value)
            if not (f"\n{text}\n" in f"\n{said}\n" or conversations.messages(row, name)):
                # The turns written out add only what surrounds them, as a system prompt does.
                yield "system" if name == "text" and _is_written_out(turns, text) else "user", text


def _is_prose(name: str, value: str) -> bool:
    return not _ABOUT_THE_ROW.search(name) and bool(_PROSE.search(value[:200]))


def _is_written_out(turns: Turns, text: str) -> bool:
    return all(line.strip() in text for _, said in turns for line in said.split("\n"))


def _written_turns(text: str) -> Turns | None:
    """Return the turns of a text in a chat template, which has a question and then a reply."""
    if not _REPLY_OPENING.search(text):
        return None
    lead, *pieces = _OPENING.split("\n" + text)
    roles = ["assistant" if _REPLY_OPENING.match(opening) else "user" for opening in pieces[::2]]
    if roles[0] != "user":
        return None
    return (("user", lead), *zip(roles, pieces[1::2], strict=True))


def _bare_pair(row: Row) -> Turns | None:
    """A preference pair may be two whole conversations, each as one text."""
    if isinstance(row.get("chosen"), str) and "rejected" in row:
        return _written_turns(row.text("chosen")) or (("assistant", row.text("chosen")),)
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


def _media(value: object) -> tuple[str, str]:
    return "media", hashlib.sha256(as_text(value).encode(errors="replace")).hexdigest()[:16]
