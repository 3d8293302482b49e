"""The power model's guided flow."""
