"""What a fit sees of a run: a rail's mean power in bins of whole samples, and the events behind them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.schedule import IDLE, SUSPENDED
from powermemo_gui.analysis.attribution.events import CpuEvents, EventWindow
from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.spans import compute_overlap_s

# A longer run is sampled in segments spread through all of it, which bounds the time that a fit takes.
_MAX_BINS = 16_384
_MAX_EVENTS = 60_000
_MAX_SLOW_METER_EVENTS = 2_000_000
_SEGMENT_BINS = 128
_MIN_SEGMENTS = 16
# Bins are as long as this, or as this many events, unless a short run leaves too few of them.
_MAX_BIN_S = 0.004
_EVENTS_PER_BIN = 16
_TARGET_BINS = 6000
# Activity counts for this long before a bin, for the filter's tail, and this long after it, for the delay.
_LEAD_BINS = 32
_LAG_BINS = 4
_MAX_SETTLING_S = 0.025
_MAX_UNKNOWN_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class Observations:
    """Bin k is the interval from `edges_s[interval[k]]` to the next edge, and has the mean `power_w[k]`.

    The other intervals are not usable. `sample_count` is the number of samples in a bin.
    """

    window: EventWindow
    edges_s: Floats
    interval: Ints
    power_w: Floats
    bin_s: float
    sample_count: int

    @property
    def time_s(self) -> Floats:
        """The centre of each bin."""
        return (self.edges_s[self.interval] + self.edges_s[self.interval + 1]) / 2

    def compute_observed_s(self) -> Floats:
        """Return how much of each piece of `window` lies in a bin."""
        length_s = np.zeros(len(self.edges_s))
        length_s[self.interval + 1] = np.diff(self.edges_s)[self.interval]
        return np.diff(np.interp(self.window.cuts_s, self.edges_s, np.cumsum(length_s)))


def observe_rail(
    layer: ExclusiveRail, events: CpuEvents, is_fed: Array, known_s: Floats | None = None
) -> Observations | None:
    """Return the bins of `layer`, or None if it has no sample within the log.

    Bins with a gap, clipping, sleep or an unknown CPU among `is_fed` are left out, and so are those outside
    the spans `known_s`.
    """
    signal = layer.slowest_signal
    if len(events.cpu) < 2 or len(is_fed) > events.schedule.cpu_count or not signal.samples.row_count:
        return None
    logged_s = events.schedule.time_s[[1, -2]].clip(*signal.get_extent_s())
    start_row, end_row = signal.find_rows(logged_s)
    rows = range(math.ceil(start_row - 1e-6), math.floor(end_row + 1e-6))
    if not rows:
        return None
    duration_s = float(logged_s[1] - logged_s[0])
    event_rate_hz = max(float(np.diff(events.time_s.searchsorted(logged_s))[0]), 1) / duration_s
    period_s = signal.samples.stream.period_s
    target_s = min(_MAX_BIN_S, _EVENTS_PER_BIN / event_rate_hz, duration_s / _TARGET_BINS)
    sample_count = max(round(max(target_s, layer.period_s) / period_s), 1)
    bin_s = sample_count * period_s
    max_events = _MAX_SLOW_METER_EVENTS if bin_s > 2 * target_s else _MAX_EVENTS
    segments = _choose_segments(
        len(rows) // sample_count, min(_MAX_BINS, max_events / (event_rate_hz * bin_s))
    )
    if not len(segments[0]) > 1:
        return None

    edge_rows = rows.start + np.concatenate(segments) * sample_count
    edges_s = signal.get_row_bounds_s(np.minimum(edge_rows, signal.samples.row_count - 1))[0]
    edges_s[-1] = signal.get_row_bounds_s(edge_rows[-1:] - 1)[1][0]
    last_edge = np.cumsum([len(segment) for segment in segments]) - 1
    first_edge = np.r_[0, last_edge[:-1] + 1]
    end_s = edges_s[last_edge] + _LAG_BINS * bin_s
    start_s = np.maximum(edges_s[first_edge] - _LEAD_BINS * bin_s, np.r_[-np.inf, end_s[:-1]])
    window = EventWindow.concatenate(list(map(events.get_window, start_s, end_s)))

    length_s = np.diff(edges_s)
    energy_j, measured_s = layer.integrate(edges_s)
    is_usable = (measured_s > length_s * (1 - 1e-4)) & (compute_overlap_s(layer.clipped_s, edges_s) <= 0)
    is_usable[last_edge[:-1]] = False
    if known_s is not None:
        is_usable &= compute_overlap_s(known_s, edges_s) > length_s * (1 - 1e-4)
    is_usable &= _mark_known_bins(window, is_fed, edges_s, min(_MAX_SETTLING_S, _LEAD_BINS * bin_s))
    interval = np.flatnonzero(is_usable)
    power_w = energy_j[interval] / measured_s[interval]
    return Observations(window, edges_s, interval, power_w, bin_s, sample_count)


def _choose_segments(bin_count: int, max_bins: float) -> list[Ints]:
    """Return the numbers of the bin edges in each segment."""
    segment_bins = int(np.clip(max_bins / _MIN_SEGMENTS, 4, _SEGMENT_BINS))
    segment_count = max(int(max_bins) // segment_bins, 1)
    spacing = bin_count / segment_count
    slack = spacing - segment_bins - _LAG_BINS - 2
    if slack < _LEAD_BINS / 2:
        return [np.arange(bin_count + 1)]
    # Not evenly spaced, which could keep step with the workload.
    starts = np.arange(segment_count) * spacing + np.random.default_rng(0).random(segment_count) * slack
    return [start + np.arange(segment_bins + 1) for start in starts.astype(np.int64)]


def _mark_known_bins(window: EventWindow, is_fed: Array, edges_s: Floats, settling_s: float) -> Array:
    """Return whether the CPUs are awake, and nearly always known, from `settling_s` before each bin on."""
    is_unknown = (window.owner < IDLE) & is_fed[window.cpu]
    # Sleep changes the power far more than one unknown thread does.
    severity = np.where(window.owner == SUSPENDED, 100, 1) * is_unknown
    running_s = np.r_[0, np.cumsum(window.sum_over_cpus(severity) * np.diff(window.cuts_s))]
    unknown_s = np.interp(edges_s[1:], window.cuts_s, running_s)
    unknown_s -= np.interp(edges_s[:-1] - settling_s, window.cuts_s, running_s)
    return unknown_s <= _MAX_UNKNOWN_FRACTION * (np.diff(edges_s) + settling_s) * max(is_fed.sum(), 1)
