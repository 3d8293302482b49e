"""The Results page: a run's timeline and tables."""
