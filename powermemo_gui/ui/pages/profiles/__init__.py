"""Flame graphs, and the Profiles page."""
