"""Each similarity metric against its reference tool: one core, a fresh process, the best of three.

The peers come from an environment of their own, and WordNet from Debian's wordnet-base:
pip install sacrebleu rouge-score nltk codebleu==0.7.0 tree-sitter-python==0.21.0 tree-sitter-c-sharp==0.21.3
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path
from random import Random

from common import DATA, STAGEWISE, read_lines, timed, write_lines

METRICS = ("bleu", "chrf", "chrf++", "rouge_l", "meteor", "codebleu", "ruby")
SIDE = Path(__file__).with_name("similarity_side.py")


def sentences(folder: Path) -> Path:
    """WikiText's sentences, each against itself with a third of its words replaced."""
    text = (DATA.parent / "text" / "wikitext2_raw_test.txt").read_text()
    random = Random(0)
    words = text.split()
    lines = [" ".join(line.split()) + " ." for line in text.split(" . ")]
    changed = [
        " ".join(random.choice(words) if random.random() < 1 / 3 else word for word in line.split())
        for line in lines
    ]
    rows = (
        {"prediction": prediction, "references": [line]}
        for prediction, line in zip(changed, lines, strict=True)
    )
    return write_lines(folder / "sentences.jsonl", rows)


def wordnet_for_nltk(folder: Path) -> dict[str, str]:
    corpus = shutil.copytree("/usr/share/wordnet", folder / "corpora" / "wordnet")
    (corpus / "lexnames").write_text("".join(f"{index:02} name{index} 0\n" for index in range(45)))
    (corpus / "index.sense").touch()
    return {"NLTK_DATA": str(folder)}


def commands(file: Path, peers: Path) -> None:
    rows = read_lines(file)
    predictions, references = file.with_suffix(".predictions"), file.with_suffix(".references")
    predictions.write_text("".join(row["prediction"] + "\n" for row in rows))
    references.write_text("".join(row["references"][0] + "\n" for row in rows))
    ours = timed(
        [STAGEWISE, "similarity", predictions, "--references", references, "--metrics", "bleu,chrf"]
    ).seconds
    theirs = timed(
        [peers / "bin" / "sacrebleu", references, "-i", predictions, "-m", "bleu", "chrf", "--force"]
    ).seconds
    print(f"Whole commands, BLEU and chrF: {ours:.2f} s, sacrebleu {theirs:.2f} s, {theirs / ours:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="The peers' virtual environment.")
    parser.add_argument("--only", choices=METRICS, nargs="+", default=METRICS)
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as name:
        folder, shared = Path(name), DATA.parent / "similarity"
        environment = wordnet_for_nltk(folder)
        files = {
            shared / "conala.jsonl": "python",
            shared / "codexglue-java-cs.jsonl": "c_sharp",
            sentences(folder): "",
        }

        def best(python: object, *arguments: object) -> float:
            return min(
                float(timed([python, SIDE, *arguments], environment).output.split()[-1]) for _ in range(3)
            )

        for metric in options.only:
            for file, language in files.items():
                if metric in ("codebleu", "ruby") and not language:
                    continue
                line = f"{metric}, {len(read_lines(file))} pairs of {file.stem}:"
                for mode, scale, unit in (("whole", 1e3, "ms"), ("single", 1e6, "us a single pair")):
                    ours = best(sys.executable, "stagewise", metric, file, language, mode)
                    line += f" {ours * scale:.0f} {unit}"
                    if metric != "ruby":
                        theirs = best(
                            options.peers / "bin" / "python", "reference", metric, file, language, mode
                        )
                        line += f" against {theirs * scale:.0f}, {theirs / ours:.1f}x;"
                print(line, flush=True)
        commands(folder / "sentences.jsonl", options.peers)


if __name__ == "__main__":
    main()
