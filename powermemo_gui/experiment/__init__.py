"""Bench and experiment files, and the one run sequence."""
