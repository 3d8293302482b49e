"""Repeats and variants of an experiment, recorded into one directory."""
