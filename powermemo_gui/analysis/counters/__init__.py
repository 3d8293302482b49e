"""Performance counters: intervals, metrics and memory bandwidth."""
