#!/usr/bin/env bash
# Reruns every comparison of docs/performance.md, which takes two to four hours on two cores:
#   bash benchmarks/all.sh [FOLDER for the peers' environments]
# It needs Stagewise's environment active, bubblewrap, wordnet-base and the public data.
# In an environment with vLLM it times that too.
set -euo pipefail
peers=$(realpath -m "${1:-build/peers}")
cd "$(dirname "$0")"

environment() {
    [ -d "$peers/$1" ] || python -m venv "$peers/$1"
    "$peers/$1/bin/pip" install -q "${@:2}"
}
environment tools human-eval==1.0.3 evalplus==0.3.1 sacrebleu rouge-score nltk scipy datasketch rensa \
    codebleu==0.7.0 tree-sitter-python==0.21.0 tree-sitter-c-sharp==0.21.3
environment lm-eval torch==2.13.0 'lm-eval[hf]==0.4.13'

python command_speed.py
python code_speed.py
python execute_speed.py "$peers/tools"
python language_speed.py "$peers/lm-eval"
python similarity_speed.py "$peers/tools"
python data_speed.py "$peers/tools"
python sweep_simulated.py
python agreement.py
if python -c 'import vllm' 2>/dev/null; then python vllm_speed.py; fi
