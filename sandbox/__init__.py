"""Runs untrusted programs under kernel isolation."""
