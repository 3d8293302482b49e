"""Splits a Wi-Fi rail's energy: airtime to each frame's task, the tail to the last task, the rest to idle.

The *tail* is the time after a frame until the radio's power returns to its *quiet level*.
"""

import math
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.analysis.wifi.traffic import Traffic
from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group
from powermemo_gui.core.spans import compute_overlap_s, contains_times, merge_spans, subtract_spans
from powermemo_gui.core.time_range import TimeRange

TAIL_CAP_S = 0.5
# The kinds of segment. The first two belong to a frame.
_AIRTIME, _TAIL, _QUIET, _SUSPENDED, _UNKNOWN = range(5)
# The last entries of `WifiShares`, which follow the tasks'.
IDLE_SHARE, SUSPENDED_SHARE, UNKNOWN_SHARE = range(-3, 0)
_MIN_BIN_S = 0.001
# The quiet level is estimated from this many bins.
_MIN_QUIET_BINS = 10
_MAX_QUIET_BINS = 5000
_MAX_BINS_PER_BATCH = 1 << 20
# A normal distribution's standard deviation over its median absolute deviation.
_SIGMA_PER_MAD = 1.4826


@dataclass(frozen=True, eq=False)
class WifiSegments:
    """Consecutive segments of time, each of one kind. `frame` indexes the traffic's frames, or is -1.

    In a tail, `energy_j` is only the energy above the quiet level, and `quiet_energy_j` is the rest.
    """

    start_s: Floats
    kind: Ints
    frame: Ints
    energy_j: Floats
    quiet_energy_j: Floats
    measured_s: Floats
    length_s: Floats
    clipped_s: Floats

    @property
    def belongs_to_frame(self) -> Array:
        """True for airtime and tails."""
        return self.kind <= _TAIL

    @property
    def tail_j(self) -> Floats:
        """`energy_j` in tails, and 0 elsewhere."""
        return self.energy_j * (self.kind == _TAIL)


class WifiRail:
    """A Wi-Fi layer, divided into segments by the traffic.

    `quiet_w` is NaN if the radio was never quiet. A tail cannot be separated from idle then, and is unknown.
    """

    def __init__(self, layer: ExclusiveRail, traffic: Traffic, extent_s: tuple[float, float]) -> None:
        self.layer = layer
        self._bin_s = max(_MIN_BIN_S, layer.period_s)
        frames = traffic.frames

        active_s = np.column_stack([frames["start_s"], frames["end_s"] + TAIL_CAP_S])
        outside_s = np.array([[-np.inf, extent_s[0]], [extent_s[1], np.inf]])
        quiet_s = subtract_spans(traffic.observed_s, merge_spans([active_s, traffic.suspended_s, outside_s]))
        self.quiet_w, noise_w = self._estimate_quiet_level(quiet_s)

        # Only a frame with a task has a tail, which ends at the next such frame at the latest.
        owned_frames = np.flatnonzero(frames["task"] >= 0)
        tail_start_s = frames["end_s"][owned_frames]
        next_frame_s = np.r_[frames["start_s"][owned_frames][1:], np.inf][: len(owned_frames)]
        tail_end_s = np.minimum(next_frame_s, tail_start_s + TAIL_CAP_S)
        if not np.isnan(self.quiet_w):
            threshold_w = self.quiet_w + 3 * noise_w + 1e-9 * abs(self.quiet_w)
            tail_end_s = self._find_tail_ends(tail_start_s, tail_end_s, threshold_w)

        edges_s = [
            frames["start_s"],
            frames["end_s"],
            tail_end_s,
            traffic.observed_s.ravel(),
            traffic.suspended_s.ravel(),
        ]
        self._cuts_s = np.unique(np.concatenate([*edges_s, extent_s]).clip(*extent_s))
        middle_s = (self._cuts_s[:-1] + self._cuts_s[1:]) / 2
        last_frame = np.searchsorted(frames["start_s"], middle_s, "right") - 1
        last_tail = np.searchsorted(tail_start_s, middle_s, "right") - 1
        is_airtime = middle_s < np.r_[frames["end_s"], -np.inf][last_frame]
        is_tail = middle_s < np.r_[tail_end_s, -np.inf][last_tail]
        is_unobserved = ~contains_times(traffic.observed_s, middle_s)
        self._frame = np.where(is_airtime, last_frame, np.r_[owned_frames, -1][last_tail])
        self._kind = np.select(
            [is_unobserved, contains_times(traffic.suspended_s, middle_s), is_airtime, is_tail],
            [_UNKNOWN, _SUSPENDED, _AIRTIME, _UNKNOWN if np.isnan(self.quiet_w) else _TAIL],
            _QUIET,
        )

    def integrate_segments(self, span: TimeRange, edges_s: Floats | None = None) -> WifiSegments:
        """Return the segments in `span` with their energy, divided further at `edges_s`."""
        start = np.searchsorted(self._cuts_s, span.start_s, "right")
        stop = np.searchsorted(self._cuts_s, span.end_s)
        segments = np.arange(start - 1, max(stop, start)).clip(0, len(self._kind) - 1)
        cuts_s = np.r_[span.start_s, self._cuts_s[start:stop], span.end_s]
        if edges_s is not None:
            fine_cuts_s = np.union1d(cuts_s, edges_s)
            segments = segments[cuts_s[:-1].searchsorted(fine_cuts_s[:-1], "right") - 1]
            cuts_s = fine_cuts_s
        kind = self._kind[segments]
        energy_j, measured_s = self.layer.integrate(cuts_s)
        quiet_energy_j = np.where(kind == _TAIL, self.quiet_w * measured_s, 0.0)
        return WifiSegments(
            start_s=cuts_s[:-1],
            kind=kind,
            frame=self._frame[segments],
            energy_j=energy_j - quiet_energy_j,
            quiet_energy_j=quiet_energy_j,
            measured_s=measured_s,
            length_s=np.diff(cuts_s),
            clipped_s=compute_overlap_s(self.layer.clipped_s, cuts_s),
        )

    def _compute_mean_power_w(self, start_s: Floats, end_s: Floats) -> Floats:
        """Return the mean power in ascending, disjoint intervals; NaN in one that was not measured."""
        cuts_s = np.maximum.accumulate(np.column_stack([start_s, end_s]).ravel())
        energy_j, measured_s = self.layer.integrate(cuts_s)
        return energy_j[::2] / np.where(measured_s[::2] > 0, measured_s[::2], np.nan)

    def _estimate_quiet_level(self, quiet_s: Floats) -> tuple[float, float]:
        """Return the median power of bins in the spans `quiet_s`, and its robust standard deviation."""
        bin_counts = ((quiet_s[:, 1] - quiet_s[:, 0]) / self._bin_s).astype(np.int64)
        total_count = bin_counts.sum()
        if total_count < _MIN_QUIET_BINS:
            return np.nan, np.nan
        if total_count > _MAX_QUIET_BINS:  # at random, since even steps could alias with the beacons
            bins = np.unique(np.random.default_rng(0).integers(0, total_count, _MAX_QUIET_BINS))
        else:
            bins = np.arange(total_count)
        bin_stops = np.cumsum(bin_counts)
        span_of_bin = np.searchsorted(bin_stops, bins, "right")
        index_in_span = bins - (bin_stops - bin_counts)[span_of_bin]
        start_s = quiet_s[span_of_bin, 0] + index_in_span * self._bin_s
        power_w = self._compute_mean_power_w(start_s, start_s + self._bin_s)
        power_w = power_w[~np.isnan(power_w)]
        if not len(power_w):
            return np.nan, np.nan
        median_w = np.median(power_w)
        return float(median_w), _SIGMA_PER_MAD * float(np.median(np.abs(power_w - median_w)))

    def _find_tail_ends(self, start_s: Floats, limit_s: Floats, threshold_w: float) -> Floats:
        """Return the start of each tail's first bin at or below `threshold_w`, or else its `limit_s`.

        The search gallops: each round examines twice as many bins.
        """
        end_s = limit_s.copy()
        search_from_s = start_s.copy()
        bin_count = 4
        pending = np.flatnonzero(limit_s - start_s >= self._bin_s)
        while len(pending):
            for batch in np.array_split(pending, math.ceil(len(pending) * bin_count / _MAX_BINS_PER_BATCH)):
                offsets_s = np.arange(bin_count + 1) * self._bin_s
                edges_s = np.minimum(search_from_s[batch, None] + offsets_s, limit_s[batch, None])
                power_w = self._compute_mean_power_w(edges_s[:, :-1].ravel(), edges_s[:, 1:].ravel())
                is_long_enough = np.diff(edges_s) > self._bin_s / 2
                is_quiet = (power_w.reshape(-1, bin_count) <= threshold_w) & is_long_enough
                has_ended = is_quiet.any(1)
                end_s[batch[has_ended]] = edges_s[has_ended, is_quiet[has_ended].argmax(1)]
                search_from_s[batch] = np.where(has_ended, np.inf, edges_s[:, -1])
            pending = pending[search_from_s[pending] < limit_s[pending]]
            bin_count *= 2
        return end_s


@dataclass(frozen=True, eq=False)
class WifiShares:
    """An entry for each task, then `IDLE_SHARE`, `SUSPENDED_SHARE` and `UNKNOWN_SHARE`.

    Energy that was not measured is NaN.
    """

    energy_j: Floats
    tail_j: Floats
    measured_s: Floats
    length_s: Floats
    clipped_s: Floats


def compute_wifi_shares(
    rails: list[WifiRail], traffic: Traffic, row_of_task: Ints, span: TimeRange
) -> WifiShares:
    """Return the energy and time of `rails` in `span`, with each task's added to entry `row_of_task`."""
    task_count = len(row_of_task)
    row_count = task_count + 3
    energy_j, tail_j, measured_s, length_s, clipped_s = np.zeros((5, row_count))
    for rail in rails:
        segments = rail.integrate_segments(span)
        task = np.r_[traffic.frames["task"], -1][segments.frame]
        task_row = np.r_[row_of_task, row_count + UNKNOWN_SHARE][task]
        state_row = task_count + segments.kind - _QUIET
        row = np.where(segments.belongs_to_frame, task_row, state_row)
        energy_j += sum_by_group(row, segments.energy_j, row_count)
        tail_j += sum_by_group(row, segments.tail_j, row_count)
        measured_s += sum_by_group(row, segments.measured_s, row_count)
        length_s += sum_by_group(row, segments.length_s, row_count)
        clipped_s += sum_by_group(row, segments.clipped_s, row_count)
        # Idle gets the quiet level under each tail, and so that time too.
        tail_measured_s = segments.measured_s[segments.kind == _TAIL].sum()
        energy_j[IDLE_SHARE] += segments.quiet_energy_j.sum()
        measured_s[IDLE_SHARE] += tail_measured_s
        length_s[IDLE_SHARE] += tail_measured_s
    is_unmeasured = (length_s > span.epsilon_s) & (measured_s <= span.epsilon_s)
    energy_j[is_unmeasured] = np.nan
    tail_j[is_unmeasured] = np.nan
    return WifiShares(energy_j, tail_j, measured_s, length_s, clipped_s)
