# yaml-language-server: $schema=../docs/plan.schema.json
dtype: float32
models:
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-135M-Instruct
evaluations:
  - code: {benchmark: problems.jsonl, n: 4, max_new_tokens: 48, temperature: [0.2, 0.8]}
  - perplexity: ../README.md
  - bench: {benchmark: suite, shots: 1, max_new_tokens: 8}
