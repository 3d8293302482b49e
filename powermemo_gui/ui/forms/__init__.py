"""Editors of an experiment and of settings, which pages embed."""
