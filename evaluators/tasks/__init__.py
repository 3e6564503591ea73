"""Tasks: reading items, building their prompts, and reducing their scores to metrics."""
