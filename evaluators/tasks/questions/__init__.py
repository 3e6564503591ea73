"""The user's own benchmarks: multiple choice and question answering."""
