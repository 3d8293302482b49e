"""Tracks the spans in which the log is complete, a CPU's records were lost, or the board was suspended."""

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.records import EVERY_CPU, SPAN, SpanKind
from powermemo_gui.target.protocol.slots import RecordKind, SlotRecords

# The fraction of the reported sleep time that spans must cover. It is below 1 because the kernel may
# learn the duration only from a driver, after it has resumed.
_MIN_SLEEP_COVERAGE = 0.9


class SpanTracker:
    """`lost_records` counts the records that the recorder reported as dropped."""

    def __init__(self, start_ns: int, cpu_count: int) -> None:
        self.overflowed = False
        self.lost_records = 0
        self._until_ns = self._switched_ns = self._checked_ns = start_ns
        # Until a CPU has switched, its running task is unknown.
        self._unseen_cpus = set(range(cpu_count))
        self._cpu_count = cpu_count
        self._lost_since_ns: dict[int, int] = {}
        self._suspended_at_ns: int | None = None
        self._asleep_ns = 0

    def build_spans(self, events: SlotRecords, switches: SlotRecords, until_ns: int) -> Array:
        """Return the `SPAN` rows of a batch whose records all precede `until_ns`."""
        spans: list[tuple[int, int, int, int]] = []
        for time_ns, cpu, kind, tid, arg, _ in events.to_rows():
            if kind == RecordKind.LOST and cpu < self._cpu_count:
                self._lost_since_ns.setdefault(cpu, time_ns)
            elif kind == RecordKind.REGAINED and cpu in self._lost_since_ns:
                spans.append((self._lost_since_ns.pop(cpu), time_ns, SpanKind.LOST, cpu))
            elif kind == RecordKind.SUSPEND:
                self._suspended_at_ns = time_ns
            elif kind == RecordKind.RESUME and self._suspended_at_ns is not None:
                spans.append((self._suspended_at_ns, time_ns, SpanKind.SUSPENDED, EVERY_CPU))
                self._asleep_ns += time_ns - self._suspended_at_ns
                self._suspended_at_ns = time_ns
            elif kind == RecordKind.SLEPT:
                sleeps = self._find_sleeps(time_ns, tid * 10**9 + arg, switches.time_ns)
                spans += [(*sleep, SpanKind.SUSPENDED, EVERY_CPU) for sleep in sleeps]
            elif kind in (RecordKind.MARKS_LOST, RecordKind.PACKETS_LOST, RecordKind.POWER_LOST):
                spans.append((time_ns - arg * 10**6, time_ns, SpanKind[RecordKind(kind).name], EVERY_CPU))
            if kind == RecordKind.REGAINED or (kind == RecordKind.LOST and arg):
                self.overflowed |= bool(arg)
                self.lost_records += arg if kind == RecordKind.REGAINED else 0

        if self._unseen_cpus:
            self._unseen_cpus -= set(np.flatnonzero(np.bincount(switches.cpu)).tolist())
        still_lost = dict.fromkeys(self._unseen_cpus, self._until_ns) | self._lost_since_ns
        spans += [(since_ns, until_ns, SpanKind.LOST, cpu) for cpu, since_ns in still_lost.items()]
        self._lost_since_ns = dict.fromkeys(self._lost_since_ns, until_ns)
        spans.append((self._until_ns, until_ns, SpanKind.LOGGED, EVERY_CPU))
        # With no switches at all, a sleep can be placed no closer than between two batches.
        latest_ns = switches.time_ns.max(initial=self._switched_ns) if self._cpu_count else until_ns
        self._until_ns = until_ns
        self._switched_ns = int(latest_ns)
        return np.array(spans, SPAN)

    def _find_sleeps(self, time_ns: int, slept_ns: int, switch_ns: Ints) -> list[tuple[int, int]]:
        """Locate sleeps that the recorder did not log, as the gaps in which no CPU switched."""
        since_ns = max(self._checked_ns, self._switched_ns)
        logged_sleep_ns = self._asleep_ns
        self._checked_ns = time_ns
        self._asleep_ns = 0
        if logged_sleep_ns >= _MIN_SLEEP_COVERAGE * slept_ns or time_ns <= since_ns:
            return []
        edges_ns = np.r_[since_ns, switch_ns[(switch_ns > since_ns) & (switch_ns < time_ns)], time_ns]
        gaps_ns = np.diff(edges_ns)
        selected = np.flatnonzero(gaps_ns >= slept_ns)[-1:]  # the daemon wakes soon after a resume
        if not len(selected):  # it slept more than once
            longest = np.argsort(-gaps_ns)
            selected = longest[
                : np.searchsorted(np.cumsum(gaps_ns[longest]), _MIN_SLEEP_COVERAGE * slept_ns) + 1
            ]
        return list(zip(edges_ns[selected].tolist(), edges_ns[selected + 1].tolist(), strict=True))
