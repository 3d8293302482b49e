"""Queries of a rail's power or current in run time. Only summary bins that contain a cut are scanned."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from powermemo_gui.core.arrays import Floats, Ints
from powermemo_gui.core.clocks import TimeTransform
from powermemo_gui.core.spans import merge_spans
from powermemo_gui.core.streams import Rail, Stream
from powermemo_gui.runfile import layout
from powermemo_gui.runfile.reduction import (
    BIN_ROWS,
    HUGE,
    MAX,
    MIN,
    SUM,
    SUMMARY,
    VALID,
    add_window,
    make_empty_totals,
    merge_totals,
)
from powermemo_gui.runfile.samples import QuantitySamples
from powermemo_gui.runfile.stored import StoredArray
from powermemo_gui.runfile.summaries import LEVELS, Summaries
from powermemo_gui.runfile.timebase import TimestampedTimebase, UniformTimebase

QUANTITIES = ("power", "current")
_SCAN_ROWS = 1 << 16
_IDENTITY_TRANSFORM = TimeTransform(0, np.zeros(1), np.zeros(1))


@dataclass(frozen=True, eq=False)
class SegmentStatistics:
    """A signal's statistics between consecutive cuts.

    Extremes and mean are NaN where nothing was measured.
    """

    integral: Floats
    measured_s: Floats
    minimum: Floats
    maximum: Floats

    @classmethod
    def from_totals(cls, totals: Floats) -> SegmentStatistics:
        """Wrap `totals`, of shape (segments, 4), setting the extremes of empty segments to NaN in place."""
        empty = totals[:, MAX] <= -HUGE
        if empty.any():
            totals[empty, MIN : MAX + 1] = np.nan
        return cls(totals[:, SUM], totals[:, VALID], totals[:, MIN], totals[:, MAX])

    @property
    def mean(self) -> Floats:
        return self.integral / np.where(np.isnan(self.maximum), np.nan, self.measured_s)


@dataclass(frozen=True, eq=False)
class Signal:
    """One quantity of a rail, with its summaries and the transform from its clock to run time."""

    samples: QuantitySamples
    summaries: Summaries
    transform: TimeTransform = _IDENTITY_TRANSFORM

    def with_transform(self, transform: TimeTransform) -> Signal:
        """Return this signal with another time transform."""
        return replace(self, transform=transform)

    def get_local_extent_s(self) -> Floats:
        """Return the start of the first row and the end of the last, on the stream's clock."""
        rows = self.samples.row_count
        if not rows:
            return np.zeros(2)
        start_s, end_s = self.samples.timebase.get_bounds_s(np.array([0, rows - 1]))
        return np.array([start_s[0], end_s[1]])

    def get_extent_s(self) -> Floats:
        """Return the start of the first row and the end of the last, in run time."""
        return self.transform.to_run_time(self.get_local_extent_s())

    def integrate(self, cuts_s: Floats) -> tuple[Floats, Floats]:
        """Return the integral and the measured time between consecutive ascending `cuts_s`."""
        totals = self._compute_totals(cuts_s, extremes=False)
        return totals[:, SUM], totals[:, VALID]

    def compute_statistics(self, cuts_s: Floats) -> SegmentStatistics:
        """Return the integral, measured time and extremes between consecutive ascending `cuts_s`."""
        return SegmentStatistics.from_totals(self._compute_totals(cuts_s, extremes=True))

    def find_row_range(self, start_s: float, end_s: float) -> Floats:
        """Return `start_s` and `end_s` as fractional rows."""
        return self.find_rows(np.array([start_s, end_s]))

    def find_rows(self, time_s: Floats) -> Floats:
        """Return the fractional row at each of the ascending `time_s`."""
        return self.samples.timebase.find_positions(
            self.transform.to_local_time(time_s), self.samples.row_count
        )

    def get_row_bounds_s(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return when each of the ascending `rows` starts and stops holding."""
        start_s, end_s = self.samples.timebase.get_bounds_s(rows)
        return self.transform.to_run_time(start_s), self.transform.to_run_time(end_s)

    def scan_samples(self, start_s: float, end_s: float) -> Iterator[tuple[float, Floats, Floats]]:
        """Yield (fraction done, values, hold times) for every sample in the range, one window at a time."""
        first, last = self.find_row_range(start_s, end_s)
        for low in range(int(first), math.ceil(last), _SCAN_ROWS):
            high = min(low + _SCAN_ROWS, math.ceil(last))
            values, hold_s = self.samples.read_values(low, high)
            before = max(first - low, 0) * hold_s[0]
            after = max(high - last, 0) * hold_s[-1]
            hold_s[0] -= before
            hold_s[-1] -= after
            yield (low - first) / (last - first), values, hold_s

    def find_gaps_s(self) -> Floats:
        """Return (start, end) of every unmeasured interval, including the two infinite ones."""
        samples = self.samples
        edges = [np.array([-np.inf])]
        if isinstance(samples.timebase, UniformTimebase) and samples.raw:
            breaks = np.unique(
                np.r_[0, samples.timebase.gaps.read()["row"], samples.row_count].clip(0, samples.row_count)
            )
            start_s = samples.timebase.get_bounds_s(breaks[:-1])[0]
            end_s = samples.timebase.get_bounds_s(breaks[1:] - 1)[1]
            edges.append(np.column_stack([start_s, end_s]).ravel())
        else:
            for low in range(0, samples.row_count, samples.window_rows):
                rows = low + np.flatnonzero(
                    samples.read_values(low, min(low + samples.window_rows, samples.row_count))[1]
                )
                if len(rows):
                    edges.append(
                        _merge_adjacent(np.column_stack(samples.timebase.get_bounds_s(rows)).ravel())
                    )
        spans = _merge_adjacent(np.concatenate([*edges, [np.inf]])[1:-1])
        return np.r_[-np.inf, self.transform.to_run_time(spans), np.inf].reshape(-1, 2)

    def find_clipped_s(self, first: int = 0) -> Floats:
        """Return (start, end) of every interval in which an input clipped, from stored entry `first` on."""
        first_rows, last_rows = self.samples.read_clipped_rows(first)
        if not len(first_rows):
            return np.empty((0, 2))
        edges_s = self.get_row_bounds_s(first_rows)[0], self.get_row_bounds_s(last_rows)[1]
        return merge_spans([np.column_stack(edges_s)])

    def compute_pending_bins(self) -> Floats:
        """Return up to one window of the level 0 bins that are complete but not yet stored."""
        low = self.summaries.levels[0].row_count
        full = self.samples.row_count // BIN_ROWS
        high = min(full, low + max(self.samples.window_rows // BIN_ROWS, 1024))
        return (
            self.compute_row_totals(np.arange(low, high + 1.0) * BIN_ROWS, True)
            if low < high
            else np.empty((0, 4))
        )

    def warm_up(self) -> None:
        """Compile now what a recording will need, so that it never stalls."""
        self._add_rows(0, 0, np.zeros(2), True, make_empty_totals(1))

    def _compute_totals(self, cuts_s: Floats, extremes: bool) -> Floats:
        local_s = self.transform.to_local_time(cuts_s)
        totals = self.compute_row_totals(
            self.samples.timebase.find_positions(local_s, self.samples.row_count), extremes
        )
        return self.scale_to_run_time(totals, cuts_s, local_s)

    def scale_to_run_time(self, totals: Floats, cuts_s: Floats, local_s: Floats) -> Floats:
        """Scale `totals` in place from the meter's seconds to the run's, so that drift is not taken for a
        gap.
        """
        if len(self.transform.local_s) > 1:
            local_length_s = np.diff(local_s)
            scale = np.divide(np.diff(cuts_s), local_length_s, np.ones(len(totals)), where=local_length_s > 0)
            totals[:, SUM:] *= scale[:, None]
        return totals

    def compute_row_totals(self, cuts: Floats, extremes: bool) -> Floats:
        """Return the totals between `cuts`, which are fractional rows."""
        totals = make_empty_totals(len(cuts) - 1)
        row = int(cuts[0]) // BIN_ROWS * BIN_ROWS
        end = math.ceil(cuts[-1])
        summarised_rows = self.summaries.levels[0].row_count * BIN_ROWS
        window = self.samples.window_rows
        while row < end:
            segment = max(int(cuts.searchsorted(row, side="right")) - 1, 0)
            uncut_end = min(int(cuts[segment + 1]) // BIN_ROWS * BIN_ROWS, summarised_rows)
            if cuts[segment] <= row and uncut_end - row >= window:
                summary_total = self.summaries.merge_bins(row // BIN_ROWS, uncut_end // BIN_ROWS)
                totals[segment] = merge_totals(np.array([totals[segment], summary_total]))
                row = uncut_end
                continue
            high = min(row + window, end)
            last = int(cuts.searchsorted(high))
            self._add_rows(row, high, cuts[segment : last + 1], extremes, totals[segment:last])
            row = high
        return totals

    def _add_rows(self, low: int, high: int, cuts: Floats, extremes: bool, totals: Floats) -> None:
        samples = self.samples
        # A DAQ stream is judged by what it is about to grow to.
        rows = max(samples.row_count, 10 * (samples.stream.rate_hz or 0) * samples.raw)
        loop = add_window.select_implementation(max(rows, 8 * len(cuts)))
        bins = self.summaries.read_bins(0, low // BIN_ROWS, high // BIN_ROWS)
        loop(*samples.read_operands(low, high), samples.stream.period_s, low, bins, cuts, extremes, totals)


def _merge_adjacent(edges_s: Floats) -> Floats:
    """Merge the intervals (start, end, start, end, ...) wherever one starts as the previous ends."""
    has_gap = edges_s[2::2] - edges_s[1:-1:2] > 1e-14 * np.abs(edges_s[2::2])
    return edges_s[np.r_[True, np.repeat(has_gap, 2), True]] if len(edges_s) else edges_s


def open_signals(
    get_array: Callable[[str, DTypeLike], StoredArray], streams: list[Stream], rails: list[Rail]
) -> dict[tuple[str, str], Signal]:
    """Return every rail's signals by (rail name, quantity).

    `get_array` looks up an array by path and type.
    """
    signals = {}
    for rail_index, rail in enumerate(rails):
        stream_index = [stream.name for stream in streams].index(rail.stream)
        stream = streams[stream_index]
        channels = [
            get_array(layout.make_channel_path(stream_index, index), channel.dtype)
            for index, channel in enumerate(stream.channels)
        ]
        timebase = (
            UniformTimebase(
                stream.rate_hz, get_array(layout.make_stream_path(stream_index, "gaps"), layout.GAP)
            )
            if stream.rate_hz
            else TimestampedTimebase(
                *(
                    get_array(layout.make_stream_path(stream_index, part), float)
                    for part in ("time_s", "hold_s")
                )
            )
        )
        clipped = get_array(layout.make_stream_path(stream_index, "clipped"), layout.CLIPPED)
        for quantity, formula in zip(QUANTITIES, (rail.power, rail.current), strict=True):
            if formula:
                levels = [
                    get_array(layout.make_summary_path(rail_index, quantity, level), SUMMARY)
                    for level in range(LEVELS)
                ]
                signals[rail.name, quantity] = Signal(
                    QuantitySamples(stream, formula, channels, timebase, clipped), Summaries(levels)
                )
    return signals
