# yaml-language-server: $schema=../../docs/plan.schema.json
out: run
dtype: float32

stages:
  data:
    corpus: data/corpus.jsonl
    held_out: data/held-out.jsonl
    quantity: {subsets: 5}
    redundancy: {shares: [0.25, 0.5], seeds: 2, epochs: 3}
    overlap: true

  base:
    models: [distilbert/distilgpt2, EleutherAI/pythia-70m]
    select: {data: data/task.jsonl, share: 0.25, batch_size: 2, length: 64}

  pretrained:
    models: checkpoints/epoch-*
    evaluations:
      - perplexity: data/held-out.jsonl
      - cloze: data/blanks.jsonl
      - bench: {benchmark: data/naming.jsonl, method: text, shots: 2}

  finetuned:
    models: checkpoints/tuned
    evaluations:
      - code: {benchmark: data/problems.jsonl, n: 10, temperature: 0.8, max_new_tokens: 16, metrics: codebleu}

  damaged:
    models: checkpoints/damaged
