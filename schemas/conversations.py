"""Alpaca, ShareGPT and `messages` rows as turns."""

from typing import Any

from .rows import Row, structured

Turns = tuple[tuple[str, str], ...]  # each a role and what it says
TURN_FIELDS = ("messages", "conversations", "conversation")
_ASKING = ("instruction", "prompt", "question")
FIELDS = (*TURN_FIELDS, *_ASKING)
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
}
_REPLIES = ("output", "response", "completion", "answer")


def read_turns(row: Row) -> Turns | None:
    if isinstance(given := structured(row.get(*TURN_FIELDS)), list):
        turns = [_turn(Row(row.place, message)) for message in given]
    elif row.get(*_ASKING) is not None and row.get(*_REPLIES) is not None:
        asked = "\n".join(filter(None, (row.text(*_ASKING), row.text("input"))))
        said = [*_history(row), asked, str(row.get(*_REPLIES))]
        turns = [(("user", "assistant")[at % 2], text) for at, text in enumerate(said)]
    else:
        return None
    system = row.text("system")
    return (("system", system), *turns) if system else tuple(turns)


def _history(row: Row) -> list[str]:
    pairs = structured(row.get("history"), never_text=True) or []
    if not isinstance(pairs, list) or any(type(own) not in (list, tuple) or len(own) != 2 for own in pairs):
        raise row.error("`history` must be a list of pairs, each a question and its reply")
    return [str(text) for pair in pairs for text in pair]


def _turn(message: Row) -> tuple[str, str]:
    role = message.text("role", "from").lower()
    if not role:
        raise message.lacks("a `role` or `from` in each turn")
    content: Any = message.get("content", "value")
    if isinstance(content, list):
        return _ROLES.get(role, role), "".join(Row(message.place, part).text("text") for part in content)
    return _ROLES.get(role, role), message.text("content", "value")
