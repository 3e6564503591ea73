"""Code benchmarks: problems, prompts, samples and pass@k."""
