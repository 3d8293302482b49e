"""The one run sequence, from preparing the bench to restoring it."""
