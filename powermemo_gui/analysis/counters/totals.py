"""Counts summed over a range: by event, and by group of tasks."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.analysis.counters.readings import EventCounts
from powermemo_gui.core.arrays import Floats, Ints

# An event that was counted for less of the time than this is scaled or partial.
_MIN_FULL_COVERAGE = 0.995


class EventStatus(StrEnum):
    """How completely an event was counted. The value is the `status` cell of the table `events`."""

    COUNTED = "counted"
    SCALED = "scaled"
    PARTIAL = "partial"
    NOT_COUNTED = "not counted"
    MISSING = "missing"


class EventTotal(NamedTuple):
    """One event's count in a range. `cpus` is empty unless it was counted by CPU."""

    event: str
    total: float
    coverage: float
    time_s: float
    cpus: list[int]
    status: EventStatus


def compute_event_totals(analysis: IntervalAnalysis) -> Iterator[EventTotal]:
    """Yield the total of each counted event over the analysis's range."""
    readings = analysis.readings
    for event in readings.events:
        (count,), (coverage,), (time_s,) = readings.count_in_bins(event, analysis.span.cuts_s)
        cpus = [cpu for cpu in readings.list_cpus(event) if cpu >= 0]
        cpu_fraction = len(cpus) / len(readings.counted_cpus) if cpus else 1
        coverage_without_multiplexing = time_s / analysis.span.length_s * cpu_fraction
        if np.isnan(count):
            status = EventStatus.NOT_COUNTED
        elif coverage < _MIN_FULL_COVERAGE * coverage_without_multiplexing:
            status = EventStatus.SCALED
        elif coverage < _MIN_FULL_COVERAGE:
            status = EventStatus.PARTIAL
        else:
            status = EventStatus.COUNTED
        yield EventTotal(event, count, coverage, time_s, cpus, status)


def count_by_row(analysis: IntervalAnalysis, event: str, row_of_task: Ints) -> EventCounts:
    """Return the event's counts over the range: as many rows as tasks, and then one for idle."""
    row_count = len(row_of_task) + 1
    _, rows, sparse = analysis.readings.count_by_task(event, analysis.span.cuts_s, row_of_task, row_count - 1)
    dense = EventCounts(np.full(row_count, np.nan), np.full(row_count, np.nan), np.zeros(row_count))
    for dense_values, sparse_values in zip(dense, sparse, strict=True):
        dense_values[rows] = sparse_values
    return dense


def compute_min_coverage(event_counts: Iterable[EventCounts], row_count: int) -> Floats:
    """Return each row's lowest coverage, to 0.001, since readings and interval edges are a moment apart."""
    return np.fmin.reduce([np.full(row_count, np.nan), *(counts.coverage for counts in event_counts)]).round(
        3
    )
