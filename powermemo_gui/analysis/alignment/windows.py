"""Short intervals of a meter's samples, spread over the run, and a load's response in them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.alignment.load import Load
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction
from powermemo_gui.runfile.reduction import SUM, VALID
from powermemo_gui.runfile.signal import Signal

MAX_WINDOWS = 384
_MIN_WINDOWS = 8
_MIN_BINS = 24
_MAX_BINS = 96
_MAX_ROWS = 20_000_000
# A step has passed through the supply filter after this many time constants.
_SETTLING_TIME_CONSTANTS = 12


@dataclass(frozen=True, eq=False)
class Shift:
    """The meter's clock is ahead of the log's by `shift_s`, at each of the log's `knots_s`."""

    knots_s: Floats
    shift_s: Floats

    def to_meter(self, load_s: Floats) -> Floats:
        return load_s + np.interp(load_s, self.knots_s, self.shift_s)

    def to_load(self, meter_s: Floats) -> Floats:
        return meter_s - np.interp(meter_s, self.knots_s + self.shift_s, self.shift_s)

    def add_offset(self, change_s: Floats | float) -> Shift:
        return Shift(self.knots_s, self.shift_s + change_s)


@dataclass(frozen=True, eq=False)
class Windows:
    """Arrays are [window, bin]. A bin is `rows_per_bin` samples, and `edges_s` are on the meter's clock."""

    rows_per_bin: int
    bin_s: float
    edges_s: Floats
    is_valid: Array
    measured: Floats

    def whiten_values(self, values: Floats, correlation: float) -> Floats:
        """Return x[bin] - correlation * x[bin - 1], less each window's mean, for x of [..., window, bin].

        That leaves out whatever else changes slowly. The result is one bin shorter, and 0 where not valid.
        """
        is_valid = self.valid_pairs
        whitened = values[..., 1:] - correlation * values[..., :-1]
        whitened *= is_valid
        whitened -= whitened.sum(-1, keepdims=True) / np.maximum(is_valid.sum(-1, keepdims=True), 1)
        whitened *= is_valid
        return whitened

    @property
    def valid_pairs(self) -> Array:
        return self.is_valid[:, 1:] & self.is_valid[:, :-1]

    def select_subset(self, max_count: int) -> Windows:
        """Return up to `max_count` of the windows, evenly spread over those with valid bins."""
        indices = np.flatnonzero(self.is_valid.any(1))
        indices = indices[np.linspace(0, len(indices) - 1, min(max_count, len(indices))).astype(int)]
        return Windows(
            self.rows_per_bin,
            self.bin_s,
            self.edges_s[indices],
            self.is_valid[indices],
            self.measured[indices],
        )


def read_windows(signal: Signal, load: Load, shift: Shift, rows_per_bin: int) -> Windows:
    """Return windows of `signal` over the knots of `shift`: all of that time, or a sample of it."""
    samples = signal.samples
    start_row, end_row = samples.timebase.find_positions(
        shift.to_meter(shift.knots_s[[0, -1]]), samples.row_count
    )
    first_row = math.ceil(start_row)
    total_bins = max(int(end_row - first_row - 1) // rows_per_bin, 2)
    tile_count = max(math.ceil(total_bins / _MAX_BINS), min(_MIN_WINDOWS, total_bins // _MIN_BINS))
    # Neighbouring windows share one bin, which whitening takes from the second.
    stride_bins = (total_bins - 1) // tile_count
    stride_rows = stride_bins * rows_per_bin
    max_count = min(max(_MAX_ROWS // stride_rows, MAX_WINDOWS // 3), MAX_WINDOWS)
    tiles = np.arange(tile_count)
    if tile_count > max_count // 2:
        time_s = _sample_edges(load, shift, max_count // 2)
        rows = samples.timebase.find_positions(shift.to_meter(time_s), samples.row_count)
        tiles = np.unique(((rows - first_row) // stride_rows).clip(0, tile_count - 1)).astype(np.int64)
    cuts = first_row + tiles[:, None] * stride_rows + np.arange(stride_bins + 2) * rows_per_bin
    cuts = cuts.clip(max=samples.row_count - 1)
    totals = np.array([signal.compute_row_totals(window_cuts.astype(float), False) for window_cuts in cuts])
    edges_s = np.array([samples.timebase.get_starts_s(window_cuts) for window_cuts in cuts])
    is_valid = totals[..., VALID] > 0.99 * np.diff(edges_s)
    measured = np.where(is_valid, totals[..., SUM], 0) / np.where(is_valid, totals[..., VALID], 1)
    return Windows(rows_per_bin, rows_per_bin * samples.stream.period_s, edges_s, is_valid, measured)


def _sample_edges(load: Load, shift: Shift, count: int) -> Floats:
    """Return the times of `count` edges spread over time, and as many spread over the edges' bursts."""
    first_index, end_index = load.time_s.searchsorted(shift.knots_s[[0, -1]])
    by_time = load.time_s.searchsorted(np.linspace(shift.knots_s[0], shift.knots_s[-1], count))
    by_index = np.linspace(first_index, end_index, count).astype(int)
    return load.time_s[np.unique(np.r_[by_time, by_index].clip(max=len(load.time_s) - 1))]


def compute_response(
    load: Load, weights: Floats, edges_s: Floats, lag_s: float, aperture_s: float | None
) -> Floats:
    """Return a meter's readings [column, window, bin] for each column of `weights` [state, column].

    `edges_s` are on the log's clock, and `lag_s` is the time constant of a first-order filter. A reading is
    the bin's mean, or with `aperture_s` the mean of that interval around the bin's start. Each window has
    an arbitrary constant added.
    """
    cuts_s = edges_s
    if aperture_s is not None:
        cuts_s = (edges_s[:, :-1, None] + np.array([-0.5, 0.5]) * aperture_s).reshape(len(edges_s), -1)
        cuts_s = np.maximum.accumulate(cuts_s, axis=1)
    first_edges = load.time_s.searchsorted(cuts_s[:, 0] - _SETTLING_TIME_CONSTANTS * lag_s)
    edge_count = (load.time_s.searchsorted(cuts_s[:, -1]) - first_edges).sum()
    weights = np.vstack([weights, np.zeros(weights.shape[1])])  # for IDLE_STATE
    integrals = np.empty((weights.shape[1], *cuts_s.shape))
    integrate = _integrate_filtered.select_implementation((cuts_s.size + edge_count) * weights.shape[1])
    integrate(load.time_s, load.falling, load.rising, weights, first_edges, cuts_s, float(lag_s), integrals)
    stride = 1 if aperture_s is None else 2
    lengths_s = cuts_s[:, 1::stride] - cuts_s[:, :-1:stride]
    return (integrals[..., 1::stride] - integrals[..., :-1:stride]) / np.maximum(lengths_s, 1e-12)


@LazyJitFunction
def _integrate_filtered(
    time_s: Floats,
    falling: Ints,
    rising: Ints,
    weights: Floats,
    first_edges: Ints,
    cuts_s: Floats,
    lag_s: float,
    integrals: Floats,
) -> None:
    """Set `integrals` to the sum of step * (age - lag_s * (1 - exp(-age / lag_s))) over earlier edges."""
    column_count = weights.shape[1]
    settling_s = 2 * _SETTLING_TIME_CONSTANTS * lag_s
    for window in range(len(cuts_s)):
        level = np.zeros(column_count)
        area = np.zeros(column_count)
        transient = np.zeros(column_count)
        edge = first_edges[window]
        for cut in range(cuts_s.shape[1]):
            cut_s = cuts_s[window, cut]
            elapsed_s = cut_s - cuts_s[window, max(cut - 1, 0)]
            decay = math.exp(-elapsed_s / lag_s) if elapsed_s < settling_s else 0.0
            for column in range(column_count):
                area[column] += level[column] * elapsed_s
                transient[column] *= decay
            while edge < len(time_s) and time_s[edge] < cut_s:
                age_s = cut_s - time_s[edge]
                decay = math.exp(-age_s / lag_s) if age_s < settling_s else 0.0
                for column in range(column_count):
                    step = weights[rising[edge], column] - weights[falling[edge], column]
                    level[column] += step
                    area[column] += step * age_s
                    transient[column] += step * decay
                edge += 1
            for column in range(column_count):
                integrals[column, window, cut] = area[column] - lag_s * (level[column] - transient[column])
