"""Function names for the addresses in sampled stacks."""
