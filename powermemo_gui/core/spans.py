"""Sets of time intervals, as arrays of shape (n, 2) whose rows are (start, end) in seconds.

Except in `merge_spans`, `spans` must be sorted and disjoint.
"""

from collections.abc import Sequence

import numpy as np

from powermemo_gui.core.arrays import Array, Floats


def merge_spans(spans: Sequence[Floats]) -> Floats:
    """Return the union of `spans` as sorted intervals, of which none touches the next."""
    joined = np.concatenate([np.empty((0, 2)), *spans])
    if not len(joined):
        return joined
    start_s = np.sort(joined[:, 0])
    end_s = np.sort(joined[:, 1])
    has_gap = start_s[1:] > end_s[:-1]
    return np.column_stack([start_s[np.r_[True, has_gap]], end_s[np.r_[has_gap, True]]])


def contains_times(spans: Floats, time_s: Floats) -> Array:
    """Return whether each of `time_s` lies in one of `spans`."""
    return np.searchsorted(spans.ravel(), time_s, "right") % 2 == 1


def subtract_spans(spans: Floats, others: Floats) -> Floats:
    """Return the set difference `spans` minus `others`."""
    edges_s = np.unique(np.r_[spans.ravel(), others.ravel()])
    segments = np.column_stack([edges_s[:-1], edges_s[1:]])
    return segments[contains_times(spans, segments[:, 0]) & ~contains_times(others, segments[:, 0])]


def overlaps_bins(spans: Floats, cuts_s: Floats) -> Array:
    """Return whether `spans` overlap each bin between consecutive `cuts_s`, by binary search."""
    edges_s = spans.ravel()
    edges_before = edges_s.searchsorted(cuts_s[:-1], "right")
    return (edges_before % 2 == 1) | (edges_s.searchsorted(cuts_s[1:]) > edges_before)


def overlaps_intervals(spans: Floats, start_s: Floats, end_s: Floats) -> Array:
    """Return whether `spans` overlap each interval from `start_s` to `end_s`."""
    return spans[:, 0].searchsorted(end_s) > spans[:, 1].searchsorted(start_s, "right")


def compute_cumulative_overlap_s(spans: Floats, time_s: Floats) -> Floats:
    """Return the total duration of `spans` before each of `time_s`."""
    if not len(spans):
        return np.zeros(len(time_s))
    cumulative_s = np.r_[0, np.cumsum(spans[:, 1] - spans[:, 0])]
    return np.interp(time_s, spans.ravel(), np.repeat(cumulative_s, 2)[1:-1])


def compute_overlap_s(spans: Floats, cuts_s: Floats) -> Floats:
    """Return the duration of `spans` within each bin between consecutive `cuts_s`."""
    return np.diff(compute_cumulative_overlap_s(spans, cuts_s))
