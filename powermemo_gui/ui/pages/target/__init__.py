"""The Target page."""
