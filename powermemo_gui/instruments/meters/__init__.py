"""Meter drivers, and the wiring of their inputs to rails."""
