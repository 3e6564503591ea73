"""Stagewise."""
