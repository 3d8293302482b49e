"""Meters that run on the target itself: its sensors, and a power model."""
