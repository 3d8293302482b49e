"""The web front end, and the database that owns every job's state."""
