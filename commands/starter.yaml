# A plan for `stagewise run`. Paths are relative to this file. Put in your own, and delete what you do not need.
#   stagewise run THIS_FILE --dry-run      checks it, and shows the work to come
#   stagewise run THIS_FILE                runs it, or resumes it
#   stagewise report runs/study            says whether each stage helped
out: runs/study            # or s3://bucket/study
# address: auto            # a Ray cluster
# replicas: {min: 1, max: 8}

stages:
  data:
    corpus: data/train.jsonl
    held_out: data/held-out.jsonl
    quantity: true         # would more data help? Or options of scaling-study, or {runs: your-runs.csv}
    redundancy: true       # how much of it can go? Or options of prune-study
    overlap: true          # which test items below are in it?

  base:
    models:
      - HuggingFaceTB/SmolLM2-135M
      - HuggingFaceTB/SmolLM2-360M
    select: {data: data/task-train.jsonl}     # short fine-tunes predict which ends best
    # chosen: HuggingFaceTB/SmolLM2-360M      # the one you trained from, if it is not the predicted best

  # A stage's evaluations also run on the model before it, and at all later stages, so forgetting shows.
  pretrained:
    models: checkpoints/pretrain/step-*       # the last stands for the stage
    evaluations:
      - perplexity: data/held-out.jsonl
      - cloze: data/cloze.jsonl
      - bench: data/capabilities              # 5 shots by default at this stage

  finetuned:
    models: checkpoints/finetune/step-*       # whole models, or LoRA adapters
    evaluations:
      - bench: data/task-test.jsonl           # 1 shot and chrF by default at this stage
      - code: {benchmark: humaneval, n: 10, temperature: 0.2, metrics: codebleu}   # a list makes a grid
