"""Coarse checks of a pretrained model: perplexity and cloze."""
