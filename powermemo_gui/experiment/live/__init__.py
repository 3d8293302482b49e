"""What is shown while a run records. No table of a run depends on it."""
