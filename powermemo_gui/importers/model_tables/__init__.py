"""Tables of power and counters, for training and checking a power model."""
