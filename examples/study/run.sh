#!/usr/bin/env bash
# One study from start to end, on a CPU: bash examples/study/run.sh FOLDER. It leaves FOLDER/run/report.html.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:-study}" && cd "${1:-study}"
cp "$here/plan.yaml" .

python "$here/make_data.py"
base=$(stagewise select distilbert/distilgpt2 EleutherAI/pythia-70m --data data/task.jsonl \
    --share 0.25 --batch-size 2 --length 64 --out run --json | python -c 'import json; print(json.loads(input())["chosen"])')
stagewise prune "$base" data/corpus.jsonl --by duplicates,perplexity --keep 0.45 --kept data/kept.jsonl
[ -d checkpoints/damaged ] || python "$here/train.py" "$base"

stagewise run plan.yaml >/dev/null
stagewise report run
