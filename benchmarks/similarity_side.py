"""Times one metric of one tool in a fresh process. Imports are left out; loading WordNet is not.

python similarity_side.py stagewise|reference METRIC PAIRS LANGUAGE whole|single
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from itertools import zip_longest
from pathlib import Path
from typing import Any

Rows = list[dict[str, Any]]
Calls = tuple[Callable[[Rows], object], Callable[[str, list[str]], object]]
MODULES = {"chrf++": "chrf", "rouge_l": "rouge", "codebleu": "code.codebleu", "ruby": "code.ruby"}


def ours(metric: str, language: str) -> Calls:
    """The whole file's time includes the scores of each pair, and the intervals."""
    import stagewise

    for name in ("commands.similarity", f"evaluators.metrics.similarity.{MODULES.get(metric, metric)}"):
        import_module(f"stagewise.{name}")
    stagewise.similarity([{"prediction": "", "reference": ""}] * 2, metrics="chrf")
    code_language = language if metric in ("codebleu", "ruby") else None
    return (
        lambda rows: stagewise.similarity(rows, metrics=metric, language=code_language),
        lambda prediction, references: stagewise.pair_similarity(
            prediction, references, metric, code_language
        ),
    )


def reference(metric: str, language: str) -> Calls:
    if metric == "codebleu":
        from codebleu import calc_codebleu

        def whole(rows: Rows) -> object:
            return calc_codebleu(
                [row["references"] for row in rows], [row["prediction"] for row in rows], language
            )

        return whole, lambda prediction, references: whole(
            [{"prediction": prediction, "references": references}]
        )
    if metric == "rouge_l":
        from rouge_score.rouge_scorer import RougeScorer

        scorer = RougeScorer(["rougeL"])

        def single(prediction: str, references: list[str]) -> object:
            return scorer.score_multi(references, prediction)

    elif metric == "meteor":
        from nltk.translate.meteor_score import meteor_score
        from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

        split = Tokenizer13a()

        def single(prediction: str, references: list[str]) -> object:
            return meteor_score([split(text).split() for text in references], split(prediction).split())

    else:
        from sacrebleu import BLEU, CHRF

        tool = (
            BLEU(effective_order=True, force=True)
            if metric == "bleu"
            else CHRF(word_order=2 if metric == "chrf++" else 0)
        )

        def corpus(rows: Rows) -> object:
            streams = zip_longest(*(row["references"] for row in rows))
            return tool.corpus_score([row["prediction"] for row in rows], list(streams))

        return corpus, tool.sentence_score
    return lambda rows: [single(row["prediction"], row["references"]) for row in rows], single


def main() -> None:
    side, metric, path, language, mode = sys.argv[1:]
    rows = [json.loads(line) for line in Path(path).read_text().splitlines()]
    whole, single = (ours if side == "stagewise" else reference)(metric, language)
    if mode == "whole":
        started = time.perf_counter()
        whole(rows)
        print(time.perf_counter() - started)
    else:
        whole(rows[-2:])  # warms up
        timed_rows = rows[:300]
        started = time.perf_counter()
        for row in timed_rows:
            single(row["prediction"], row["references"])
        print((time.perf_counter() - started) / len(timed_rows))


if __name__ == "__main__":
    main()
