"""Alpaca, ShareGPT and `messages` rows as turns."""

from typing import Any

from .rows import Row, structured

Turns = tuple[tuple[str, str], ...]  # each a role and what it says
FIELDS = ("messages", "conversations", "instruction", "prompt", "question")
_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
}
_REPLIES = ("output", "response", "completion", "answer")


def read_turns(row: Row) -> Turns | None:
    if isinstance(given := structured(row.get("messages", "conversations", "conversation")), list):
        turns = [_turn(Row(row.place, message)) for message in given]
    elif row.get(*FIELDS[2:]) is not None and row.get(*_REPLIES) is not None:
        asked = "\n".join(filter(None, (row.text(*FIELDS[2:]), row.text("input"))))
        history = [text for pair in structured(row.get("history")) or () for text in pair]
        said = [*map(str, history), asked, str(row.get(*_REPLIES))]
        turns = [(("user", "assistant")[at % 2], text) for at, text in enumerate(said)]
    else:
        return None
    system = row.text("system")
    return (("system", system), *turns) if system else tuple(turns)


def _turn(message: Row) -> tuple[str, str]:
    role = message.text("role", "from").lower()
    if not role:
        raise message.lacks("a `role` or `from` in each turn")
    content: Any = message.get("content", "value")
    if isinstance(content, list):
        return _ROLES.get(role, role), "".join(Row(message.place, part).text("text") for part in content)
    return _ROLES.get(role, role), message.text("content", "value")
