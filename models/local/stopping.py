"""Where a sample ends."""

import re

from ...evaluators.reasoning import answer_start
from ...schemas.generation import Prompt

# How the line after a function usually starts.
_DEDENT_HINTS = (
    "\ndef",
    "\nclass",
    "\nif",
    "\nprint",
    "\n#",
    "\n@",
    "\nassert",
    "\nimport",
    "\nfrom",
    "\nfor",
    "\nwhile",
    '\n"""',
    "\n```",
)
# The parts of Python that decide whether a line in the first column ends a function.
_LEXEME = re.compile(
    r"#[^\n]*"  # a comment
    r"""|(\"{3}|'{3})(?:\\.?|[^\\])*?(?:\1|\Z)"""  # a triple-quoted string, which may be unfinished
    r"""|(["'])(?:\\.|(?!\2)[^\\\n])*\2?"""  # any other string
    r"|[][(){}]"  # a bracket
    r"|\\\r?\n"  # a continued line
    r"|\n(?=\S)",  # a newline before a character in the first column
    re.DOTALL,
)
_DEDENT = re.compile(r"\n\S")


def hints(prompt: Prompt) -> tuple[str, ...]:
    """Return the strings after which the sample may have ended."""
    return prompt.stop + (_DEDENT_HINTS if prompt.stop_at_dedent else ())


def may_end(prompt: Prompt, tail: str) -> bool:
    """Check only the last few tokens, which saves most calls of `end`."""
    if any(stop in tail for stop in prompt.stop):
        return True
    return prompt.stop_at_dedent and _DEDENT.search(tail) is not None


def end(prompt: Prompt, shown: str, text: str) -> int | None:
    """Return where the answer ends in `text`, which a model wrote after `shown`; None if it goes on."""
    start = answer_start(text) if prompt.is_question else 0
    if start is None:
        return None
    positions = [text.find(stop, start) for stop in prompt.stop]
    if prompt.stop_at_dedent:
        positions.append(_find_dedent(shown, text))
    return min((position for position in positions if position >= 0), default=None)


def _find_dedent(shown: str, text: str) -> int:
    """Return the index in `text` of the newline that ends the function, or -1."""
    depth = 0
    for match in _LEXEME.finditer(shown + text):
        if match[0] in "([{":
            depth += 1
        elif match[0] in ")]}":
            depth = max(0, depth - 1)
        elif match[0] == "\n" and not depth and match.start() >= len(shown):
            return match.start() - len(shown)
    return -1
