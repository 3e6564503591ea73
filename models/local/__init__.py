"""A model on this node: its tokenizer, chat template, window, stop rules and engines."""
