"""Running commands on a target, over SSH or locally."""
