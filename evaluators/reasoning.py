"""Where a reply's reasoning ends and its answer starts."""


def answer_start(reply: str) -> int | None:
    """Return the index of the answer's first character, or None if the reasoning never ends."""
    answer = reply.rpartition("</think>")[2].lstrip()
    if answer.startswith("<think>"):
        return None
    return len(reply) - len(answer)


def final_reply(reply: str) -> str | None:
    """Return the reply without its reasoning, or None if the reasoning never ends."""
    start = answer_start(reply)
    return None if start is None else reply[start:].strip()
