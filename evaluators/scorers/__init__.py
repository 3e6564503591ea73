"""Scorers: each grades one output of a model."""
