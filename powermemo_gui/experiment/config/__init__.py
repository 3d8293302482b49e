"""Bench and experiment files."""
