"""A campaign's directory and its status."""
