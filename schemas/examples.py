"""All that makes a training example what it is, which is more than the turns that a model reads."""

import hashlib
import re
from typing import Self

from . import conversations
from .conversations import Turns, as_text
from .rows import Row

SETTING_ROLES = ("system", "developer")  # what is said before the question, and often to every row
REPLY_ROLES = ("assistant", "function_call", "rejected")
_GIVEN_FIELDS = (
    *("context", "contexts", "passage", "paragraph", "article", "story", "documents", "table", "schema"),
    *("choices", "options", "a", "b", "c", "d", "e", "文章", "材料", "选项"),
)
_MEDIA_FIELDS = ("image", "images", "video", "videos", "audio", "audios")
_VERDICT_FIELDS = ("rejected", "label", "kto_tag")
_OTHER_FIELDS = (*_GIVEN_FIELDS, *_MEDIA_FIELDS, *_VERDICT_FIELDS, "tools")

# How chat templates and people open each turn of a conversation that is written out as one text.
_ASKS = "user|human|instruction|question|用户|问题"
_REPLIES = r"assistant|model|response|answer|助手|答案|回答"
_OPENING = r"<\|im_start\|>(?:{0})|<\|(?:{0})\|>|<\|start_header_id\|>(?:{0})|<start_of_turn>(?:{0})"
_OPENING += r"|### (?:{0}):|\n(?:{0})[:：]"
_REPLY_OPENING = re.compile(rf"(?i){_OPENING.format(_REPLIES)}|\[/INST\]")
_ANY_OPENING = re.compile(
    rf"(?i)({_REPLY_OPENING.pattern.removeprefix('(?i)')})|{_OPENING.format(_ASKS)}|\[INST\]"
)


class Example(str):
    """An example's text, which also knows the turns that it is compared by."""

    turns: Turns

    @classmethod
    def of(cls, text: str, turns: Turns) -> Self:
        example = cls(text)
        example.turns = turns
        return example


def whole_text(text: str) -> str:
    """With an example's passage, choices and rejected reply."""
    return "\n".join(said for _, said in text.turns) if isinstance(text, Example) else text


def read_example(row: Row, text: str = "") -> Example | None:
    """`text` is what the row has in a field for plain text: the example written out, or else its passage."""
    if not (turns := conversations.read_turns(row) or _written_pair(row)):
        return None
    before, after = [], []
    if text and not all(said.partition("\n")[0].strip() in text for _, said in turns):
        before.append(("user", text))
    if row.get(*_OTHER_FIELDS) is not None:
        before += [("system", as_text(row.get("tools")))] if row.get("tools") else []
        before += [("user", as_text(row.get(name))) for name in _GIVEN_FIELDS if row.get(name)]
        before += [_media(row.get(name)) for name in _MEDIA_FIELDS if row.get(name)]
        after += [("rejected", said) for _, said in conversations.read_replies(row, "rejected")[-1:]]
        after += [("label", str(row.get(name))) for name in ("label", "kto_tag") if name in row]
    for message in conversations.messages(row, *conversations.TURN_FIELDS):
        before += [
            _media(part.value) for part in conversations.parts(message) if conversations.is_media(part)
        ]
        if reasoning := message.get("reasoning_content"):
            after.append(("assistant", as_text(reasoning)))
    return Example.of(text or "\n".join(said for _, said in turns), (*before, *turns, *after))


def written_turns(text: str) -> Turns | None:
    """Return the turns of a text in a chat template, which has a question and then a reply."""
    if not _REPLY_OPENING.search(text):
        return None
    lead, *pieces = _ANY_OPENING.split("\n" + text)
    roles = ["assistant" if is_reply else "user" for is_reply in pieces[::2]]
    if roles[0] != "user" or roles[-1] != "assistant":
        return None
    return (("user", lead), *zip(roles, pieces[1::2], strict=True))


def _written_pair(row: Row) -> Turns | None:
    """A preference pair may be two whole conversations, each as one text."""
    if isinstance(row.get("chosen"), str) and "rejected" in row:
        return written_turns(row.text("chosen")) or (("assistant", row.text("chosen")),)
    return None


def _media(value: object) -> tuple[str, str]:
    return "media", hashlib.sha256(as_text(value).encode(errors="replace")).hexdigest()[:16]
