"""Where a reply's reasoning ends and its answer starts."""


def answer_start(reply: str) -> int | None:
    """Return the index of the answer's first character, or None if the reasoning never ends."""
    answer = reply.rpartition("</think>")[2].lstrip()
    if answer.startswith("<think>"):
        return None
    return len(reply) - len(answer)
