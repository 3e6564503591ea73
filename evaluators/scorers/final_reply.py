from ..reasoning import answer_start


def final_reply(reply: str) -> str | None:
    """Return the reply without its reasoning, or None if the reasoning never ends."""
    start = answer_start(reply)
    return None if start is None else reply[start:].strip()
