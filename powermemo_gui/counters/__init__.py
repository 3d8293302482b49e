"""Performance counters: perf's event names, bandwidth presets and the power model's data."""
