"""The usual way to sample HumanEval: transformers' `generate` with stop strings, one problem at a time.

python plain_generate.py MODEL PROBLEMS N TEMPERATURE MAX_NEW_TOKENS FOLDER
"""

import sys
from pathlib import Path

import torch
from common import write_lines
from human_eval.data import read_problems
from transformers import AutoModelForCausalLM, AutoTokenizer

STOP = [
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
]


def main(name: str, count: str, n: str, temperature: str, max_new_tokens: str, folder: str) -> None:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    problems = list(read_problems().values())[: int(count)]
    samples = []
    for problem in problems:
        inputs = tokenizer(problem["prompt"].rstrip("\n"), return_tensors="pt")
        outputs = model.generate(
            **inputs,
            do_sample=True,
            temperature=float(temperature),
            top_p=0.95,
            top_k=0,
            num_return_sequences=int(n),
            max_new_tokens=int(max_new_tokens),
            stop_strings=STOP,
            tokenizer=tokenizer,
            pad_token_id=tokenizer.eos_token_id,
        )
        for text in tokenizer.batch_decode(outputs[:, inputs.input_ids.shape[1] :], skip_special_tokens=True):
            end = min((text.index(stop) for stop in STOP if stop in text), default=len(text))
            samples.append({"task_id": problem["task_id"], "completion": text[:end]})
    write_lines(Path(folder, "problems.jsonl"), problems)
    write_lines(Path(folder, "samples.jsonl"), samples)


if __name__ == "__main__":
    main(*sys.argv[1:])
