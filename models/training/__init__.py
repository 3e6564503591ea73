"""Trains small models, to measure what data is worth."""
