"""A run's log on run time: tasks, code blocks, the schedule, frequencies and idle states."""
