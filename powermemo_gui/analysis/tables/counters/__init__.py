"""The tables of performance counters. Their columns depend on the events that a run counted."""
