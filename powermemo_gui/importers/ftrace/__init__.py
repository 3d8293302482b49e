"""Kernel traces as text: ftrace, trace-cmd and systrace."""
