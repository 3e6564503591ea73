"""Scaling laws: whether more data would help, and which model ends up best."""
