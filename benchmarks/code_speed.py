"""`stagewise code` against transformers' `generate` followed by human-eval, whole commands, float32."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import STAGEWISE, confined, forking, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--problems", type=int, default=8)
    parser.add_argument("-n", type=int, default=16)
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--max-new-tokens", type=int, default=256)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = timed(
            [
                *(
                    STAGEWISE,
                    "code",
                    options.model,
                    "--engine",
                    "transformers",
                    "--dtype",
                    "float32",
                    "-k",
                    1,
                ),
                *("--limit", options.problems, "-n", options.n, "--temperature", options.temperature),
                *("--max-new-tokens", options.max_new_tokens, "--out", folder / "run", "--quiet"),
            ]
        )
        print(f"stagewise code: {ours.seconds:.1f} s\n{ours.output}", flush=True)
        settings = options.model, options.problems, options.n, options.temperature, options.max_new_tokens
        sampling = timed([sys.executable, Path(__file__).with_name("plain_generate.py"), *settings, folder])
        peer = forking(STAGEWISE.with_name("evaluate_functional_correctness"))
        testing = timed(
            confined([*peer, folder / "samples.jsonl", "--problem_file", folder / "problems.jsonl"], folder)
        )
    print(
        f"generate: {sampling.seconds:.1f} s; human-eval: {testing.seconds:.1f} s; "
        f"{testing.output.splitlines()[-1]}"
    )
    print(f"Stagewise is {(sampling.seconds + testing.seconds) / ours.seconds:.2f}x as fast")


if __name__ == "__main__":
    main()
