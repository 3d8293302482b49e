"""Division of measured energy among the threads that caused it. docs/accounting.md has the equations."""
