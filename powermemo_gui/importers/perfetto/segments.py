"""Reduces a trace's millions of thread mentions to the few that decide the threads' lifetimes.

A *segment* is the time of one thread id between two of its task events: fork, rename, exit or death. A
lifetime starts only at a task event or at the first mention after one. So all mentions in a segment are of
one task, and its first, last and last named mention can stand for the rest.
"""

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.jit import LazyJitFunction
from powermemo_gui.core.records import NEVER_NS
from powermemo_gui.importers.ftrace.syntax import UNKNOWN, TraceEventKind
from powermemo_gui.importers.perfetto.events import TaskEvents

_FIRST_NS, _FIRST_NAME, _LAST_NS, _NAMED_NS, _LAST_NAME = range(5)


class ThreadSegments:
    """The segments of the ascending thread ids `tids`, split at `events`.

    `tid` has an entry for each segment. `event_segment` is the segment that each event ends.
    """

    def __init__(self, tids: Ints, events: TaskEvents) -> None:
        self._thread_index = np.zeros(int(tids.max(initial=0)) + 1, np.int32)
        self._thread_index[tids] = np.arange(len(tids))
        event_thread = self._thread_index[events.tid]
        segment_counts = np.bincount(event_thread, minlength=len(tids)) + 1
        self._first_segment = np.r_[0, np.cumsum(segment_counts)]
        self.tid = np.repeat(tids, segment_counts)
        # A mention at the very time of a fork or rename follows it, and one at a death precedes it.
        end_ns = events.time_ns + ~np.isin(
            events.kind, (TraceEventKind.FORK, TraceEventKind.FORK_THREAD, TraceEventKind.RENAME)
        )
        order = np.lexsort((end_ns, event_thread))
        self.event_segment = np.empty(len(order), np.int64)
        self.event_segment[order] = np.arange(len(order)) + event_thread[order]
        self._end_ns = np.full(len(self.tid), NEVER_NS)
        self._end_ns[self.event_segment] = end_ns
        self._extremes = np.full((len(self.tid), 5), UNKNOWN, np.int64)
        self._extremes[:, _FIRST_NS] = NEVER_NS

    def find_segments(self, tid: Ints, time_ns: Ints) -> Ints:
        """Return the segment of each mention. Every `tid` must be among the constructor's `tids`."""
        segment = np.empty(len(tid), np.int32)
        _find_segments.select_implementation(len(tid))(
            tid.astype(np.int32, copy=False),
            time_ns,
            self._thread_index,
            self._first_segment,
            self._end_ns,
            segment,
        )
        return segment

    def add_mentions(self, tid: Ints, time_ns: Ints, name: Ints | None = None) -> None:
        """Record that each thread `tid` existed at `time_ns`, as `name` unless that is `UNKNOWN`."""
        if name is None:
            name = np.full(len(tid), UNKNOWN, np.int32)
        _update_extremes.select_implementation(len(tid))(
            self.find_segments(tid, time_ns), time_ns, name, self._extremes
        )

    def get_representatives(self) -> tuple[Ints, Ints, Ints]:
        """Return segment, time and name of the mentions that stand for the rest, first mentions first."""
        used = np.flatnonzero(self._extremes[:, _FIRST_NS] != NEVER_NS)
        rows = self._extremes[used]
        named_ns = np.maximum(rows[:, _NAMED_NS], rows[:, _FIRST_NS])
        time_ns = np.r_[rows[:, _FIRST_NS], named_ns, rows[:, _LAST_NS]]
        name = np.r_[rows[:, _FIRST_NAME], rows[:, _LAST_NAME], np.full(len(used), UNKNOWN)]
        return np.tile(used, 3), time_ns, name


@LazyJitFunction
def _find_segments(
    tid: Ints, time_ns: Ints, thread_index: Ints, first_segment: Ints, end_ns: Ints, segment: Array
) -> None:
    """Find, by binary search, the first segment of each thread that ends after its time."""
    for index in range(len(tid)):
        thread = thread_index[tid[index]]
        low = first_segment[thread]
        high = first_segment[thread + 1] - 1
        while low < high:
            middle = (low + high) >> 1
            if end_ns[middle] > time_ns[index]:
                high = middle
            else:
                low = middle + 1
        segment[index] = low


@LazyJitFunction
def _update_extremes(segment: Ints, time_ns: Ints, name: Ints, extremes: Array) -> None:
    for index in range(len(segment)):
        row = segment[index]
        now_ns = time_ns[index]
        if now_ns < extremes[row, _FIRST_NS]:
            extremes[row, _FIRST_NS] = now_ns
            extremes[row, _FIRST_NAME] = name[index]
        extremes[row, _LAST_NS] = max(extremes[row, _LAST_NS], now_ns)
        if name[index] != UNKNOWN and now_ns >= extremes[row, _NAMED_NS]:
            extremes[row, _NAMED_NS] = now_ns
            extremes[row, _LAST_NAME] = name[index]
