"""What is measured. Nothing here imports Ray, torch or vLLM."""
