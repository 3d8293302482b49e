"""The daemon's sources ship in the wheel, to be built for each target on first use."""
