"""Call stacks from `perf script` and folded files."""
