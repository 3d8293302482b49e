"""Real Linux targets, over SSH or on this computer: deploy, control, and decode the log."""
