out: run
dtype: float32
engine: transformers
models: model
evaluations:
  - code: {benchmark: problems.jsonl, n: 3, temperature: 1, max_new_tokens: 8}
  - perplexity: texts.jsonl
  - cloze: texts.jsonl
  - bench: questions.jsonl
