"""Alpaca, ShareGPT and `messages` rows as turns."""

import json
from typing import Any

from .rows import Row, as_list, structured

Turns = tuple[tuple[str, str], ...]  # each a role and what it says
TURN_FIELDS = ("messages", "conversations", "conversation")
QUESTION_FIELDS = ("instruction", "prompt", "question", "query", "problem", "问题")
REPLY_FIELDS = ("output", "response", "completion", "answer", "answers", "solution", "chosen", "答案", "回答")
FIELDS = (*TURN_FIELDS, *QUESTION_FIELDS, "input", "chosen")
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
}
_CONTENT_FIELDS = ("content", "value", "text", "parts")
_PART_FIELDS = ("text", "value", "content", "thinking", "refusal")
_CALL_FIELDS = ("tool_calls", "function_call")
_CALL_TYPES = ("tool_use", "tool_call", "function_call", "function")
_MEDIA_TYPES = ("image", "audio", "video", "file", "document")


def read_turns(row: Row) -> Turns | None:
    """Return the row's conversation, or None if it is none. A preference pair ends with its chosen reply."""
    turns = _turns_after_system(row)
    if turns is None:
        return None
    system = row.text("system")
    return (("system", system), *turns) if system else tuple(turns)


def _turns_after_system(row: Row) -> list[tuple[str, str]] | None:
    conversation = turn_rows(row)
    if conversation is not None:
        turns = list(map(_turn, conversation))
        if turns and turns[-1][0] != "assistant":
            turns += read_replies(row, "chosen")[-1:]
        return turns
    if row.get(*REPLY_FIELDS) is None:
        return None
    chosen = messages(row, "chosen")
    if len(chosen) > 1 and _turn(chosen[0])[0] != "assistant":  # it repeats the question
        return list(map(_turn, chosen))
    if prompt := messages(row, *QUESTION_FIELDS):
        return [*map(_turn, prompt), *read_replies(row, *REPLY_FIELDS)]
    if row.get(*QUESTION_FIELDS) is not None or row.get("input"):
        question = "\n".join(filter(None, (row.text(*QUESTION_FIELDS), row.text("input"))))
        return [*_history(row), ("user", question), *read_replies(row, *REPLY_FIELDS)]
    return None


def turn_rows(row: Row) -> list[Row] | None:
    """Return the messages of a row that lists its turns, or else None."""
    turns = structured(row.get(*TURN_FIELDS))
    return [Row(row.place, message) for message in turns] if isinstance(turns, list) else None


def read_replies(row: Row, *names: str) -> list[tuple[str, str]]:
    """Return the turns in the first of these fields, which holds a text, a message or a list of messages."""
    if replies := messages(row, *names):
        return list(map(_turn, replies))
    reply = row.get(*names)
    if reply is None:
        return []
    if isinstance(reply, str) and "answers" not in row:
        return [("assistant", row.text(*names))]
    if reply is row.get("answers"):  # any of them is right; SQuAD has them under `text`
        reply = structured(reply)
        while isinstance(reply, (list, dict)):
            reply = reply.get("text", str(reply)) if isinstance(reply, dict) else next(iter(reply), "")
    return [("assistant", _encodable(row, str(reply)))]


def messages(row: Row, *names: str) -> list[Row]:
    """Return the messages in the first of these fields, or none if it holds text or other JSON."""
    field = row.get(*names)
    if not field or (isinstance(field, str) and field[0] not in "[{"):
        return []
    candidates = [Row(row.place, message) for message in as_list(structured(field))]
    return candidates if all(map(_is_message, candidates)) else []


def _is_message(row: Row) -> bool:
    role = str(row.get("role", "from")).lower()
    is_known = role in _ROLES or role in ("system", "user", "assistant", "tool", "function_call")
    return is_known and row.get(*_CONTENT_FIELDS, *_CALL_FIELDS) is not None


def is_media(part: Row) -> bool:
    kind = str(part.get("type", default=""))
    return kind.removeprefix("input_").startswith(_MEDIA_TYPES)


def parts(message: Row) -> list[Row]:
    """Return the typed parts of its content."""
    content = message.get(*_CONTENT_FIELDS)
    return [] if isinstance(content, str) else [Row(message.place, part) for part in as_list(content or [])]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _history(row: Row) -> list[tuple[str, str]]:
    pairs = structured(row.get("history"), never_text=True) or []
    if not isinstance(pairs, list) or any(
        type(pair) not in (list, tuple) or len(pair) != 2 for pair in pairs
    ):
        raise row.error("`history` must be a list of pairs, each a question and its reply")
    return [
        turn for question, reply in pairs for turn in (("user", str(question)), ("assistant", str(reply)))
    ]


def _turn(message: Row) -> tuple[str, str]:
    role = message.text("role", "from").lower()
    if not role:
        raise message.lacks("a `role` or `from` in each turn")
    content = message.get(*_CONTENT_FIELDS)
    calls = message.get(*_CALL_FIELDS)
    if content is None and not calls:
        raise message.lacks("a `content` or `value` in each turn")
    if content is None or isinstance(content, (list, dict)):
        text = "".join(map(_part_text, parts(message)))
    else:
        text = message.text(*_CONTENT_FIELDS)
    if calls:
        call_texts = [_call_text(Row(message.place, call)) for call in as_list(structured(calls))]
        text = "\n".join(filter(None, (text, *call_texts)))
    return _ROLES.get(role, role), text


def _part_text(part: Row) -> str:
    if isinstance(part.value, str):
        return _encodable(part, part.value)
    if is_media(part):
        return ""
    if isinstance(part.get(*_PART_FIELDS), str):
        return part.text(*_PART_FIELDS)
    if part.get("type") in _CALL_TYPES:
        return _call_text(part)
    if isinstance(part.get("content"), list):  # a tool's result
        return "".join(map(_part_text, parts(part)))
    raise part.lacks("a `text` or `value` in each part of a turn")


def _call_text(call: Row) -> str:
    """A call's id is drawn at random, so it is left out."""
    function = call.get("function", "value", default=call.value)
    if isinstance(function, dict):
        ignored = ("id", "call_id", "type")
        function = {key: structured(value) for key, value in function.items() if key not in ignored and value}
    return _encodable(call, as_text(function))


def _encodable(row: Row, text: str) -> str:
    """Escape lone surrogates, as `Row.text` does."""
    return text if text.isascii() else Row(row.place, {"text": text}).text("text")
