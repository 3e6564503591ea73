"""Where a reply's reasoning ends and its answer starts."""


def answer_start(reply: str) -> int | None:
    """Return the place of the answer's first character, or None if the reasoning never ends."""
    before, closing, answer = reply.rpartition("</think>")
    if answer.lstrip().startswith("<think>"):
        return None
    return len(before) + len(closing) + len(answer) - len(answer.lstrip())
