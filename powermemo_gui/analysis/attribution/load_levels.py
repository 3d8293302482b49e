"""A stand-in for the frequencies that a log lacks: a governor raises them after a CPU has been busy."""

import numpy as np

from powermemo_gui.analysis.activity.schedule import Schedule
from powermemo_gui.analysis.activity.tracks import NO_VALUE, Track

_STEP_S = 0.01
_WINDOW_STEPS = 4
# A longer run gets longer steps.
_MAX_STEPS = 1_000_000
# One for each quarter of utilization. They only set the gains from which a fit starts.
_NOMINAL_FREQUENCIES_KHZ = np.array([1000, 1150, 1400, 1700]) * 1000


def infer_frequencies(schedule: Schedule) -> dict[int, Track]:
    """Return for each CPU a nominal frequency that follows its utilization over the last 40 ms."""
    start_s, end_s = schedule.time_s[[1, -2]]
    step_s = max(_STEP_S, (end_s - start_s) / _MAX_STEPS)
    edges_s = np.arange(start_s - _WINDOW_STEPS * step_s, end_s + step_s, step_s)
    level_count = len(_NOMINAL_FREQUENCIES_KHZ)
    tracks = {}
    for cpu, lane in enumerate(schedule.lanes):
        busy_s = np.r_[0, np.cumsum(lane.compute_bin_occupancy(edges_s)[0])]
        utilization = (busy_s[_WINDOW_STEPS:] - busy_s[:-_WINDOW_STEPS]) / (_WINDOW_STEPS * step_s)
        level = (utilization * level_count).astype(int).clip(0, level_count - 1)
        changes = np.flatnonzero(np.diff(level, prepend=-1))
        time_s = np.r_[edges_s[_WINDOW_STEPS:][changes], edges_s[-1]]
        tracks[cpu] = Track.from_changes(time_s, np.r_[_NOMINAL_FREQUENCIES_KHZ[level[changes]], NO_VALUE])
    return tracks
