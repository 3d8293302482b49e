"""The module's sources ship in the wheel, to be built on the target."""
