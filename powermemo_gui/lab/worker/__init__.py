"""The worker that serves one bench: its queue's consumer, and the process that records."""
