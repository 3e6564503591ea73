"""Writes the study's data: functions of the standard library to pretrain on, and a small coding task."""

import json
import random
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from stdlib_corpus import functions, with_copies_and_junk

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
    """Make a cloze item, by masking the last word that the function has used before."""
    for match in reversed(list(re.finditer(r"(?<= )[a-z]{3,}\b", text))):
        if f" {match[0]}" in text[: match.start() - 1] and "__" not in text and "( " not in text:
            return {"text": text[: match.start()] + "[MASK]", "answer": match[0]}
    return None


def naming_questions(texts: list[str], rng: random.Random) -> list[dict[str, object]]:
    """Make a multiple-choice question for each public function: what is its name?"""
    functions_by_name = {}
    for text in texts:
        match = re.match(r"def (\w+)", text)
        if match and not match[1].startswith("_"):
            functions_by_name[match[1]] = text
    questions = []
    for name, text in functions_by_name.items():
        wrong_names = rng.sample(sorted(functions_by_name.keys() - {name}), 3)
        question = text.replace(name, "NAME")[:200] + "\n# What is NAME?"
        questions.append({"question": question, "choices": sorted([name, *wrong_names]), "answer": name})
    return questions


def write(name: str, rows: list) -> None:
    Path("data").mkdir(exist_ok=True)
    Path("data", f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    texts = functions(longest=450)
    rng = random.Random(0)
    held_out, clean = texts[:80], texts[80:240]
    write("held-out", [{"text": text} for text in held_out])
    write("corpus", [{"text": text} for text in with_copies_and_junk(clean)])
    write("blanks", list(filter(None, map(blank, held_out + clean[-4:]))))  # the last four leak
    write("naming", naming_questions(held_out, rng))
    problems = [problem(kind, n) for kind in KINDS for n in range(2, 42)]
    rng.shuffle(problems)
    write("problems", problems[:30])
    write("task", [{"text": row["prompt"] + row["canonical_solution"] + "\n\n#"} for row in problems[30:]])
