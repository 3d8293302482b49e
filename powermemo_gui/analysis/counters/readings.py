"""A run's counters on run time: the count of an event in any bins of time, in total or by task.

An unknown count is NaN. The count of a multiplexed event is scaled by the time for which it was enabled.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog, BootLog
from powermemo_gui.analysis.activity.schedule import Schedule
from powermemo_gui.core.arrays import Array, Floats, Ints, divide_or_nan, sum_by_group
from powermemo_gui.core.counter_records import (
    NO_SET,
    OUTSIDE_CORES,
    UNKNOWN_TASK,
    GaugeKind,
    group_counts_by_set,
)
from powermemo_gui.core.records import IDLE_TASK
from powermemo_gui.core.spans import compute_cumulative_overlap_s

# A mixed segment is one task's if that task ran for this fraction of it.
_MIN_EXCLUSIVE_FRACTION = 0.98
# Edges that were meant to be a reading's time miss it by rounding.
_EPSILON_S = 1e-9
# Nothing is scaled up from a smaller fraction of the time, which is the edge of a neighbouring segment.
_MIN_ENABLED_FRACTION = 1e-3
# A record with this as its `mixed` comes from a tool that has already scaled its counts for multiplexing.
SCALED = 2
_Overlaps = tuple[Ints, Ints, Floats, Floats]


@dataclass(frozen=True, eq=False)
class _CountSegments:
    """The counting segments of one event set on one CPU, in time order.

    `task` may be `IDLE_TASK`, or `UNKNOWN_TASK` if the segment is not one task's. Its counts cover the
    fraction `represented` of it: `enabled`, or all of it if they are already `SCALED`.
    """

    cpu: int
    start_s: Floats
    end_s: Floats
    enabled: Floats
    represented: Floats
    task: Ints
    _cached_overlaps: list[tuple[Floats, _Overlaps]] = field(default_factory=list)

    def find_overlapping(self, edges_s: Floats) -> slice:
        return slice(self.end_s.searchsorted(edges_s[0]), self.start_s.searchsorted(edges_s[-1]))

    def get_overlaps(self, edges_s: Floats) -> _Overlaps:
        """Return the overlaps with the bins. All events of a set use the same edges, so cache the last."""
        for cached_edges_s, overlaps in self._cached_overlaps[:]:
            if np.array_equal(cached_edges_s, edges_s):
                return overlaps
        overlaps = _compute_overlaps(self, edges_s)
        self._cached_overlaps[:] = [(edges_s.copy(), overlaps)]
        return overlaps


class EventCounts(NamedTuple):
    """`coverage` is the fraction of the time that was counted, and `time_s` the time not paused."""

    count: Floats  # type: ignore[assignment]
    coverage: Floats
    time_s: Floats


class TaskCounts(NamedTuple):
    """One entry for each bin and row that ran in it. `time_s` is the row's CPU time, less any pause."""

    bin: Ints
    row: Ints
    counts: EventCounts


class Gauge(NamedTuple):
    """One sensor's readings in one boot."""

    kind: GaugeKind
    name: str
    time_s: Floats
    value: Floats


class CounterReadings:
    """`events` are those that were counted, and `missing` those that the target lacks.

    `periods_s`, shape (n, 2), has the start and end of each requested counting interval.
    """

    def __init__(self, log: ActivityLog, schedule: Schedule) -> None:
        self._schedule = schedule
        self._task_of = np.r_[schedule.task_of_owner, UNKNOWN_TASK, UNKNOWN_TASK, IDLE_TASK]
        self._series: dict[str, list[tuple[_CountSegments, Array, int]]] = {}
        self.cpu_count = max((boot.activity.boot.cpus for boot in log.boots), default=0)
        self.gauges: list[Gauge] = []
        periods_s = [np.empty((0, 2))]
        for boot in log.boots:
            self._read_boot(boot)
            periods = boot.activity.periods
            gauges = boot.activity.gauges
            periods_s.append(
                np.column_stack(
                    [
                        boot.time_transform.timestamps_to_run_time(periods[name])
                        for name in ("start_ns", "end_ns")
                    ]
                )
            )
            for kind, name in np.unique(gauges[["kind", "name"]]).tolist():
                records = gauges[(gauges["kind"] == kind) & (gauges["name"] == name)]
                time_s = boot.time_transform.timestamps_to_run_time(records["time_ns"])
                self.gauges.append(
                    Gauge(GaugeKind(kind), boot.activity.names[name], time_s, records["value"])
                )
        self.periods_s = np.concatenate(periods_s)
        self.events = tuple(name for name, series in self._series.items() if series)
        self.counted_cpus = sorted(
            {cpu for event in self.events for cpu in self.list_cpus(event) if cpu >= 0}
        )
        self.missing = tuple(name for name, series in self._series.items() if not series)

    def list_cpus(self, event: str) -> list[int]:
        """Return the CPUs that counted `event`. `OUTSIDE_CORES` is a memory controller or the like."""
        return sorted({segments.cpu for segments, *_ in self._series.get(event, ())})

    def get_extent_s(self) -> tuple[float, float]:
        """Return the first and the last moment that was counted."""
        sets = [
            segments for series in self._series.values() for segments, *_ in series if len(segments.start_s)
        ]
        return min((segments.start_s[0] for segments in sets), default=0), max(
            (segments.end_s[-1] for segments in sets), default=0
        )

    def count_in_bins(self, event: str, edges_s: Floats, cpu: int | None = None) -> EventCounts:
        """Return the counts in each bin, on `cpu` or on all CPUs that have the event."""
        sums: dict[int, Floats] = {}
        for segments, values, unit in self._series.get(event, ()):
            if cpu in (None, segments.cpu):
                bins, indices, fraction, time_s = segments.get_overlaps(edges_s)
                columns = (
                    values[indices] * fraction,
                    segments.represented[indices] * time_s,
                    segments.enabled[indices] * time_s,
                    time_s,
                )
                binned = np.array([sum_by_group(bins, column, len(edges_s) - 1) for column in columns])
                sums[unit] = sums.get(unit, 0) + binned
        by_unit = np.array(list(sums.values()) or np.zeros((1, 4, len(edges_s) - 1)))
        value, represented_s, enabled_s, time_s = by_unit.swapaxes(0, 1)
        time_s = np.where(time_s > _EPSILON_S, time_s, 0)
        count = np.where(time_s > 0, _scale_counts(value, represented_s, time_s), 0).sum(0)
        unit_count = len(self.counted_cpus) if cpu is None and min(sums, default=-1) >= 0 else len(value)
        coverage = divide_or_nan(enabled_s.sum(0), np.diff(edges_s) * unit_count).round(6)
        return EventCounts(np.where(time_s.any(0), count, np.nan), coverage, time_s.max(0))

    def count_by_task(self, event: str, edges_s: Floats, row_of_task: Ints, idle_row: int) -> TaskCounts:
        """Return the counts by bin and group of tasks. Idle counts go to `idle_row`; row -1 is dropped."""
        row_count = max(row_of_task.max(initial=0), idle_row) + 1
        padded_row_of_task = np.r_[row_of_task, -1, idle_row]
        empty = np.empty(0)
        parts: list[tuple[Array, ...]] = [(empty.astype(int), empty.astype(int), empty, empty, empty, empty)]
        for segments, values, _ in self._series.get(event, ()):
            if segments.cpu != OUTSIDE_CORES:
                bins, indices, fraction, time_s = segments.get_overlaps(edges_s)
                times_s = segments.represented[indices] * time_s, segments.enabled[indices] * time_s, time_s
                parts.append(
                    (bins, padded_row_of_task[segments.task[indices]], values[indices] * fraction, *times_s)
                )
                parts += [
                    (bins, padded_row_of_task[task], *[0 * time_s] * 3, time_s)
                    for bins, task, time_s in self._iterate_unassigned_time(segments, edges_s)
                ]
        bins, row, *columns = map(np.concatenate, zip(*parts, strict=True))
        is_kept = (row >= 0) & ((columns[-1] > _EPSILON_S) | (columns[0] >= 0.5))
        keys, key_indices = _factorize_keys(bins[is_kept] * np.int64(row_count) + row[is_kept])
        value, represented_s, enabled_s, time_s = (
            sum_by_group(key_indices, column[is_kept], len(keys)) for column in columns
        )
        count = np.where(time_s > 0, _scale_counts(value, represented_s, time_s), value)
        coverage = np.where(time_s > 0, divide_or_nan(enabled_s, time_s), 1).round(6)
        return TaskCounts(keys // row_count, keys % row_count, EventCounts(count, coverage, time_s))

    def _iterate_unassigned_time(
        self, segments: _CountSegments, edges_s: Floats
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield the bins, tasks and times of what ran in the segments that are not one task's."""
        overlapping = segments.find_overlapping(edges_s)
        spans_s = np.column_stack([segments.start_s[overlapping], segments.end_s[overlapping]])[
            segments.task[overlapping] == UNKNOWN_TASK
        ]
        if len(spans_s) and segments.cpu < self._schedule.cpu_count:
            lane = self._schedule.lanes[segments.cpu]
            cuts_s = np.sort(np.r_[edges_s, lane.get_entries_between(edges_s[0], edges_s[-1])[0][1:-1]])
            bins = (edges_s.searchsorted(cuts_s[:-1], "right") - 1).clip(max=len(edges_s) - 2)
            yield (
                bins,
                self._task_of[lane.get_values_at(cuts_s[:-1])],
                np.diff(compute_cumulative_overlap_s(spans_s, cuts_s)),
            )

    def _read_boot(self, boot: BootLog) -> None:
        activity = boot.activity
        sets: dict[int, list[str]] = {}
        for name, set_index in activity.events.tolist():
            sets.setdefault(set_index, []).append(activity.names[name])
        for name in sets.get(NO_SET, ()):
            self._series.setdefault(name, [])
        uncore_count: Counter[str] = Counter()
        for indices, events in group_counts_by_set(sets, activity.stretches, activity.counts):
            segments = self._build_segments(boot, activity.stretches.take(indices))
            for name, counts in events:
                # A unit is a CPU, or one of several memory controllers, and the same in every boot.
                uncore_count[name] += segments.cpu == OUTSIDE_CORES
                unit = segments.cpu if segments.cpu != OUTSIDE_CORES else -uncore_count[name]
                self._series.setdefault(name, []).append((segments, counts, unit))

    def _build_segments(self, boot: BootLog, rows: Array) -> _CountSegments:
        """Return one set's records on run time. The schedule assigns those that name no single task."""
        cpu = int(rows["cpu"][0])
        task = np.where(rows["task"] < 0, rows["task"], rows["task"] + boot.first_task)
        start_s, end_s = (
            boot.time_transform.timestamps_to_run_time(rows[name]) for name in ("start_ns", "end_ns")
        )
        is_ambiguous = (rows["mixed"] > 0) | (task == UNKNOWN_TASK)
        task[is_ambiguous] = UNKNOWN_TASK
        if 0 <= cpu < self._schedule.cpu_count:
            lane = self._schedule.lanes[cpu]
            lane_task = self._task_of[lane.value]
            slice_starts = np.flatnonzero(
                np.diff(lane_task, prepend=UNKNOWN_TASK - 1)
            )  # markers split a task's slice
            slice_edges_s = np.r_[lane.time_s[slice_starts], np.inf]
            low_s = start_s[is_ambiguous]
            high_s = end_s[is_ambiguous]
            slice_index = slice_edges_s.searchsorted((low_s + high_s) / 2, "right") - 1
            overlap_s = np.minimum(slice_edges_s[slice_index + 1], high_s) - np.maximum(
                slice_edges_s[slice_index], low_s
            )
            # Idle counts next to nothing, so the counts would belong to whichever task ran briefly.
            min_fraction = np.where(
                lane_task[slice_starts[slice_index]] == IDLE_TASK, 1 - 1e-6, _MIN_EXCLUSIVE_FRACTION
            )
            is_exclusive = (rows["mixed"][is_ambiguous] == 0) | (overlap_s >= min_fraction * (high_s - low_s))
            task[is_ambiguous] = np.where(is_exclusive, lane_task[slice_starts[slice_index]], UNKNOWN_TASK)
        enabled = rows["on"].astype(float)
        return _CountSegments(
            cpu, start_s, end_s, enabled, np.where(rows["mixed"] == SCALED, enabled > 0, enabled), task
        )


def _scale_counts(value: Floats, represented_s: Floats, time_s: Floats) -> Floats:
    """Extrapolate counts from `represented_s` to `time_s`; NaN where too little is represented."""
    return value * divide_or_nan(
        time_s, np.where(represented_s >= _MIN_ENABLED_FRACTION * time_s, represented_s, 0)
    )


def _factorize_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys and each key's index among them, without sorting if they are dense."""
    if keys.max(initial=0) > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_present = np.bincount(keys) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[keys]


def _compute_overlaps(segments: _CountSegments, edges_s: Floats) -> _Overlaps:
    """Return the bin, segment, fraction of the segment and length of each overlap of the two."""
    overlapping = segments.find_overlapping(edges_s)
    start_s = segments.start_s[overlapping]
    end_s = segments.end_s[overlapping]
    first = edges_s.searchsorted(start_s, "right") - 1
    last = np.maximum(edges_s.searchsorted(end_s) - 1, first).clip(max=len(edges_s) - 2)
    first = first.clip(0)
    bin_counts = (last - first + 1).clip(0)
    indices = np.repeat(np.arange(len(first)), bin_counts)
    bins = np.repeat(first - np.cumsum(bin_counts) + bin_counts, bin_counts) + np.arange(len(indices))
    time_s = np.minimum(end_s[indices], edges_s[bins + 1]) - np.maximum(start_s[indices], edges_s[bins])
    return (
        bins,
        indices + overlapping.start,
        np.nan_to_num(divide_or_nan(time_s, (end_s - start_s)[indices]), nan=1),
        time_s,
    )
