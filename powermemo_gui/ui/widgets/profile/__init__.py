"""Views of one call tree."""
