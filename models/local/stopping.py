"""Where a sample ends."""

import re

from ...evaluators.reasoning import answer_start
from ...schemas.generation import Prompt

# How the line after a function usually starts.
_DEDENT_HINTS = tuple(
    f"\n{start}"
    for start in (
        "def",
        "class",
        "if",
        "print",
        "#",
        "@",
        "assert",
        "import",
        "from",
        "for",
        "while",
        '"""',
        "```",
    )
)
# Comments, strings, brackets, continued lines, and a newline before a character in the first column.
_LEXEME = re.compile(
    r"""#[^\n]*|(\"{3}|'{3})(?:\\.?|[^\\])*?(?:\1|\Z)|(["'])(?:\\.|(?!\2)[^\\\n])*\2?|[][(){}]|\\\r?\n|\n(?=\S)""",
    re.DOTALL,
)
_DEDENT = re.compile(r"\n\S")


def hints(prompt: Prompt) -> tuple[str, ...]:
    return prompt.stop + (_DEDENT_HINTS if prompt.stop_at_dedent else ())


def may_end(prompt: Prompt, tail: str) -> bool:
    """A quick look at the last few tokens, to spare most calls of `end`."""
    return any(stop in tail for stop in prompt.stop) or (prompt.stop_at_dedent and bool(_DEDENT.search(tail)))


def end(prompt: Prompt, shown: str, text: str) -> int | None:
    """Return where the answer ends in `text`, which a model wrote after `shown`; None if it goes on."""
    start = answer_start(text) if prompt.is_question else 0
    if start is None:
        return None
    places = [at for stop in prompt.stop if (at := text.find(stop, start)) >= 0]
    if prompt.stop_at_dedent:
        depth = 0
        for match in _LEXEME.finditer(shown + text):
            if match[0] in "([{":
                depth += 1
            elif match[0] in ")]}":
                depth = max(0, depth - 1)
            elif match[0] == "\n" and not depth and match.start() >= len(shown):
                places.append(match.start() - len(shown))
                break
    return min(places, default=None)
