"""Writes the study's data: functions of the standard library to pretrain on, and a small coding task."""

import json
import random
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from stdlib_corpus import functions, spoiled

# How each kind of problem is worded, and its solution.
KINDS = {
    "add": ("Give back x with {n} more", "x + {n}"),
    "less": ("Take {n} away from x", "x - {n}"),
    "times": ("Make x {n} times as large", "x * {n}"),
    "rest": ("What is left of x after sharing among {n}", "x % {n}"),
    "cap": ("Keep x at or below {n}", "min(x, {n})"),
    "floor": ("Keep x at or above {n}", "max(x, {n})"),
}


def problem(kind: str, n: int) -> dict[str, str]:
    words, code = (text.format(n=n) for text in KINDS[kind])
    return {
        "task_id": f"{kind}/{n}",
        "prompt": f'def f(x):\n    """{words}."""\n',
        "entry_point": "f",
        "canonical_solution": f"    return {code}\n",
        "test": f"def check(f):\n    for x in range(-99, 200, 7):\n        assert f(x) == {code}\n",
    }


def blank(text: str) -> dict[str, str] | None:
    """The last use of a name that the function has used before."""
    for match in reversed(list(re.finditer(r"(?<= )[a-z]{3,}\b", text))):
        if f" {match[0]}" in text[: match.start() - 1] and "__" not in text and "( " not in text:
            return {"text": text[: match.start()] + "[MASK]", "answer": match[0]}
    return None


def naming(texts: list[str], chance: random.Random) -> list[dict[str, object]]:
    """Which name does the function have?"""
    names = [re.match(r"def (\w+)", text) for text in texts]
    found = {match[1]: text for match, text in zip(names, texts, strict=True) if match and match[1][0] != "_"}
    return [
        {
            "question": text.replace(name, "NAME")[:200] + "\n# What is NAME?",
            "choices": choices,
            "answer": name,
        }
        for name, text in found.items()
        for choices in [sorted([name, *chance.sample(sorted(found.keys() - {name}), 3)])]
    ]


def write(name: str, rows: list) -> None:
    Path("data").mkdir(exist_ok=True)
    Path("data", f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    texts, chance = functions(longest=450), random.Random(0)
    held_out, clean = texts[:80], texts[80:240]
    write("held-out", [{"text": text} for text in held_out])
    write("corpus", [{"text": text} for text in spoiled(clean)])
    write("blanks", list(filter(None, map(blank, held_out + clean[-4:]))))  # the last four leak
    write("naming", naming(held_out, chance))
    chance.shuffle(problems := [problem(kind, n) for kind in KINDS for n in range(2, 42)])
    write("problems", problems[:30])
    write("task", [{"text": own["prompt"] + own["canonical_solution"] + "\n\n#"} for own in problems[30:]])
