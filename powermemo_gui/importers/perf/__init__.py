"""Counter logs of `perf stat`."""
