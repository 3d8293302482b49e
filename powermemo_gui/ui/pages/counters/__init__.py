"""The Counters page."""
