"""Other meters' files."""
