"""The simulated bench, behind the same protocols as real equipment."""
