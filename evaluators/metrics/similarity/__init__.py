"""Metrics of how similar a text or a program is to its references."""
