"""Two groups of runs, compared."""
