"""Converts the log's cumulative counter readings into intervals and their counts."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.counter_records import (
    COUNT,
    COUNTER_READING,
    EVENT,
    GAUGE,
    NO_SET,
    OUTSIDE_CORES,
    PERIOD,
    UNKNOWN_TASK,
    GaugeKind,
)
from powermemo_gui.core.records import MAX_CPUS, StringTable
from powermemo_gui.target.protocol.chunks import NO_VALUE, Chunk, ChunkKind, DamagedLog
from powermemo_gui.target.protocol.slots import TID_MASK
from powermemo_gui.target.protocol.tasks import TaskTracker

# The columns of a reading, and the values of its `_KIND` column.
_KIND, _IDS, _TIME, _SIZE, _ENABLED, _RUNNING, _SWITCHES, _VALUES = range(8)
_AT_SWITCH, _READ, _FIRST = range(3)
# From millidegrees, kHz, and microvolts or millivolts.
GAUGE_UNITS = {
    "mC": (GaugeKind.TEMPERATURE, 1e-3),
    "kHz": (GaugeKind.FREQUENCY, 1e3),
    "uV": (GaugeKind.VOLTAGE, 1e-6),
    "mV": (GaugeKind.VOLTAGE, 1e-3),
}


@dataclass(eq=False)
class _CounterSet:
    """One counter set on one CPU. The first of `rows` ended the previous interval; the rest are pending."""

    index: int
    cpu: int
    width: int
    rows: list[Array]


class CounterDecoder:
    """Decodes the chunks whose kind is in `KINDS`."""

    KINDS = range(ChunkKind.COUNTER, ChunkKind.GAUGED + 1)

    def __init__(self, names: StringTable) -> None:
        self._names = names
        self._counters: list[tuple[int, bool]] = []
        self._gauges: list[tuple[int, float, int]] = []
        self._sets: list[_CounterSet] = []
        self._by_slot: dict[int, _CounterSet] = {}
        self._events: list[tuple[int, int]] = []
        self._periods: list[Array] = []
        self._gauge_rows: list[Array] = []

    def add_chunk(self, chunk: Chunk, byte_order: str) -> None:
        try:
            self._parse_chunk(chunk, byte_order)
        except (ValueError, LookupError):
            raise DamagedLog(
                f"a counter chunk of kind {chunk.kind} and {len(chunk.payload)} bytes is malformed"
            ) from None

    def finish_batch(self, tasks: TaskTracker, until_ns: int, byte_order: str) -> dict[str, Array]:
        """Return the `Activity` fields for the readings up to `until_ns`."""
        if not self._counters:
            return {}
        per_set = [
            self._build_intervals(counter_set, tasks, until_ns, byte_order)
            for counter_set in self._sets
            if len(counter_set.rows) > 1
        ]
        rows = np.concatenate([np.empty((0, 1 + len(self._gauges)), np.int64), *self._gauge_rows])
        row, column = np.nonzero(rows[:, 1:] != NO_VALUE)
        kind, unit, name = np.array(self._gauges).reshape(-1, 3)[column].T
        batch = {
            "events": np.array(self._events, EVENT),
            "stretches": np.concatenate(
                [np.empty(0, COUNTER_READING), *(intervals for intervals, _ in per_set)]
            ),
            "counts": np.concatenate([np.empty(0, COUNT), *(counts for _, counts in per_set)]),
            "periods": np.concatenate([np.empty(0, np.int64), *self._periods]).view(PERIOD),
            "gauges": np.asarray(
                np.rec.fromarrays([rows[row, 0], rows[row, 1 + column] * unit, kind, name], dtype=GAUGE)
            ),
        }
        self._events = []
        self._periods = []
        self._gauge_rows = []
        return batch

    def _parse_chunk(self, chunk: Chunk, byte_order: str) -> None:
        def read_rows(width: int) -> Array:
            return np.frombuffer(chunk.payload, f"{byte_order}i8").astype(np.int64).reshape(-1, width)

        if chunk.kind == ChunkKind.COUNTS:
            counter_set = self._by_slot[chunk.cpu]
            counter_set.rows.append(read_rows(counter_set.width))
        elif chunk.kind == ChunkKind.INTERVALS:
            self._periods.append(read_rows(2).ravel())
        elif chunk.kind == ChunkKind.GAUGED:
            self._gauge_rows.append(read_rows(1 + len(self._gauges)))
        elif chunk.kind == ChunkKind.GAUGE:
            _, unit, name = str(chunk.payload, errors="replace").split("\t")
            self._gauges.append((*GAUGE_UNITS[unit], self._names.intern(name)))
        elif chunk.kind == ChunkKind.COUNTER:
            *_, fixed_cpu, name = str(chunk.payload, errors="replace").split(":", 5)
            name_index = self._names.intern(name)
            if name_index not in dict(self._counters):
                self._events.append((name_index, NO_SET))
            self._counters.append((name_index, int(fixed_cpu) >= 0))
        else:
            cpu, first, *others = np.frombuffer(chunk.payload, f"{byte_order}u4").tolist()
            counter_set = _CounterSet(len(self._sets), range(MAX_CPUS)[cpu], _VALUES + 1 + len(others), [])
            _, is_uncore = self._counters[first]
            if is_uncore:
                counter_set.cpu = OUTSIDE_CORES
            self._events += [(self._counters[index][0], counter_set.index) for index in (first, *others)]
            self._by_slot[chunk.cpu] = counter_set
            self._sets.append(counter_set)

    @staticmethod
    def _build_intervals(
        counter_set: _CounterSet, tasks: TaskTracker, until_ns: int, byte_order: str
    ) -> tuple[Array, Array]:
        """Return the set's intervals up to `until_ns`, and their counts.

        The daemon's readings are logged before the kernel's, so rows are sorted by their context switch
        count.
        """
        rows = np.concatenate(counter_set.rows)
        rows = rows[np.lexsort((rows[:, _TIME], rows[:, _KIND] != _AT_SWITCH, rows[:, _SWITCHES]))]
        rows[:, _TIME] = np.minimum.accumulate(rows[::-1, _TIME])[::-1]
        ready_count = max(int(rows[:, _TIME].searchsorted(until_ns, "right")), 1)
        counter_set.rows = [
            part for part in (rows[ready_count - 1 : ready_count], rows[ready_count:]) if len(part)
        ]
        deltas = np.diff(rows[:ready_count], axis=0)
        ends = rows[1:ready_count]
        ends_interval = ends[:, _KIND] != _FIRST
        deltas = deltas[ends_interval]
        ends = ends[ends_interval]
        intervals = np.zeros(len(ends), COUNTER_READING)
        intervals["start_ns"] = ends[:, _TIME] - deltas[:, _TIME]
        intervals["end_ns"] = ends[:, _TIME]
        # The kernel's two times are read separately, so they may differ slightly for a set that always ran.
        off_ns = deltas[:, _ENABLED] - deltas[:, _RUNNING]
        intervals["on"] = np.where(off_ns <= 0, 1, deltas[:, _RUNNING].clip(0) / deltas[:, _ENABLED].clip(1))
        intervals["cpu"] = counter_set.cpu
        intervals["set"] = counter_set.index
        switched = ends[:, _KIND] == _AT_SWITCH
        intervals["mixed"] = (deltas[:, _SWITCHES] > switched) | (intervals["on"] < 1)
        tid = ends[:, _IDS] >> (32 if byte_order == "<" else 0) & 0xFFFFFFFF
        has_task = switched & (tid <= TID_MASK)  # a task that has been reaped has no id
        intervals["task"] = UNKNOWN_TASK
        intervals["task"][has_task] = tasks.resolve_tids(tid[has_task], ends[has_task, _TIME])
        return intervals, deltas[:, _VALUES:].ravel()
