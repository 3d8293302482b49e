"""Surveying a board, and installing and starting the daemon and the module on it."""
