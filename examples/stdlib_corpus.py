"""Writes small corpora from Python's standard library, for the studies in docs/pruning.md.

clean.jsonl and held-out.jsonl hold functions. dirty.jsonl is the clean one with planted copies and junk.
"""

import ast
import json
import random
import string
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

MODULES = "argparse calendar configparser difflib ftplib inspect mailbox optparse pathlib pdb pickle pydoc"
MODULES += " shutil smtplib statistics subprocess tarfile tempfile threading traceback typing"


def functions(shortest: int = 200, longest: int = 700) -> list[str]:
    """Return functions of these sizes, in an order that is mixed but always the same."""
    texts = []
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        if file.stem in MODULES.split():
            texts += functions_in(file.read_text(encoding="utf-8"))
    texts = [text for text in dict.fromkeys(texts) if shortest <= len(text) <= longest]
    random.Random(0).shuffle(texts)
    return texts


def functions_in(source: str) -> Iterator[str]:
    """Yield each function and method, without its indentation."""
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            body = lines[node.lineno - 1 : node.end_lineno]
            yield "".join(line[node.col_offset :] or "\n" for line in body)


def with_copies_and_junk(clean: list[str]) -> list[str]:
    """Half of the result is planted: 35% copies of a few functions, and 15% noise and spam."""
    rng = random.Random(1)
    copies = [f"{rng.choice(clean[:6])}# v{number % 9}\n" for number in range(len(clean) * 7 // 10)]
    noise = ["".join(rng.choices(string.printable, k=400)) for _ in range(len(clean) * 2 // 10)]
    spam = [f"{rng.choice(string.ascii_letters) * 3}{number} " * 70 for number in range(len(clean) // 10)]
    texts = clean + copies + noise + spam
    rng.shuffle(texts)
    return texts


def write(path: Path, texts: list[str]) -> None:
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    folder.mkdir(parents=True, exist_ok=True)
    texts = functions()
    write(folder / "held-out.jsonl", texts[:100])
    write(folder / "clean.jsonl", texts[100:300])
    write(folder / "dirty.jsonl", with_copies_and_junk(texts[100:300]))
