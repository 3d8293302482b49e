"""Widgets that several pages use. They do not depend on the application state."""
