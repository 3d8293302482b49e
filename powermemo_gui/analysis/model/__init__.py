"""Power models from performance counters."""
