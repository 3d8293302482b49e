"""Tying an activity log's clock to a meter's, from the data alone. docs/alignment.md has the method."""
