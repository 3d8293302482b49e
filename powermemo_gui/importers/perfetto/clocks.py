"""Conversion of a trace's clocks to boot time, which every imported record uses."""

from collections import defaultdict

import numpy as np

from powermemo_gui.core.arrays import Ints
from powermemo_gui.core.records import EVERY_CPU, SpanKind
from powermemo_gui.importers.ftrace.losses import Span
from powermemo_gui.importers.perfetto import schema
from powermemo_gui.importers.perfetto.limits import MAX_TIME_NS, check_times
from powermemo_gui.importers.perfetto.wire import DecodeError, Fields, Messages

BOOT_CLOCK = 6
_MONOTONIC_RAW_CLOCK = 5
# Stands for ftrace's `local` or `global` clock, which only the bundles pair with boot time.
_KERNEL_CLOCK = -1
_FTRACE_CLOCKS = {0: BOOT_CLOCK, 4: _MONOTONIC_RAW_CLOCK}
# A larger step in the offset between two snapshots is a suspend, and not drift.
_MIN_SUSPEND_STEP_NS = 100_000_000


class TraceClocks:
    """Collects clock snapshots. `ftrace_clock` is the id of the clock that stamps the ftrace events."""

    def __init__(self) -> None:
        self.ftrace_clock = BOOT_CLOCK
        self.first_snapshot_ns: int | None = None
        self._has_bundles = False
        self._boot_ns: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._sorted_snapshots: dict[int, Ints] = {}

    def add_snapshots(self, snapshots: Messages) -> None:
        clocks = schema.CLOCK_SNAPSHOT.decode(snapshots).repeated["clocks"]
        numbers = schema.CLOCK.decode(clocks).numbers
        clock_id = numbers["clock_id"]
        time_ns = numbers["timestamp"]
        is_valid = (time_ns >= 0) & (time_ns <= MAX_TIME_NS) & (clock_id > 0) & (clock_id <= BOOT_CLOCK)
        rows = np.column_stack([clocks.parent, clock_id, time_ns])[is_valid].tolist()
        boot_ns = {snapshot: value_ns for snapshot, clock, value_ns in rows if clock == BOOT_CLOCK}
        if self.first_snapshot_ns is None:
            self.first_snapshot_ns = min(boot_ns.values(), default=None)
        for snapshot, clock, value_ns in rows:
            if snapshot in boot_ns:
                self._boot_ns[clock][value_ns] = boot_ns[snapshot]

    def add_bundles(self, bundles: Fields) -> None:
        """Record the clock of `bundles`. Raise `DecodeError` if it differs from that of earlier ones."""
        for ftrace_clock in np.unique(bundles.numbers["ftrace_clock"]).tolist():
            clock = _FTRACE_CLOCKS.get(ftrace_clock, _KERNEL_CLOCK)
            if self._has_bundles and clock != self.ftrace_clock:
                raise DecodeError("its ftrace events use two different clocks")
            self.ftrace_clock = clock
            self._has_bundles = True
        has_pair = bundles.numbers["boot_timestamp"] != 0
        ftrace_ns = check_times(bundles.numbers["ftrace_timestamp"][has_pair]).tolist()
        boot_ns = check_times(bundles.numbers["boot_timestamp"][has_pair]).tolist()
        if self.ftrace_clock != BOOT_CLOCK:
            self._boot_ns[self.ftrace_clock].update(zip(ftrace_ns, boot_ns, strict=True))

    def convert_packet_times(self, packets: Fields, packet_index: Ints) -> Ints:
        """Return the boot time of the packets at `packet_index`, by the snapshots so far."""
        time_ns = check_times(packets.numbers["timestamp"][packet_index])
        clock_id = packets.numbers["timestamp_clock_id"][packet_index]
        for clock in np.unique(clock_id[clock_id != 0]).tolist():
            time_ns[clock_id == clock] = self._convert_times(clock, time_ns[clock_id == clock])
        return time_ns

    def convert_ftrace_times(self, time_ns: Ints) -> Ints:
        """Return the boot time of ftrace timestamps. Their order is preserved."""
        return self._convert_times(self.ftrace_clock, time_ns)

    def find_uncertain_spans(self) -> list[Span]:
        """Return the intervals between snapshots in which the ftrace clock stopped at an unknown time."""
        if self.ftrace_clock == BOOT_CLOCK:
            return []
        clock_ns, boot_ns = self._get_snapshots(self.ftrace_clock)
        steps = np.flatnonzero(np.diff(boot_ns - clock_ns) > _MIN_SUSPEND_STEP_NS)
        return [(int(boot_ns[step]), int(boot_ns[step + 1]), SpanKind.LOST, EVERY_CPU) for step in steps]

    def _convert_times(self, clock: int, time_ns: Ints) -> Ints:
        """Add the offset at the latest snapshot, but never let time go back."""
        if clock == BOOT_CLOCK or not len(time_ns):
            return time_ns
        clock_ns, boot_ns = self._get_snapshots(clock)
        offset_ns = boot_ns - clock_ns
        floor_ns = np.maximum.accumulate(np.r_[-MAX_TIME_NS, clock_ns[1:] + offset_ns[:-1]])
        snapshot = (np.searchsorted(clock_ns, time_ns, side="right") - 1).clip(min=0)
        return np.maximum(time_ns + offset_ns[snapshot], floor_ns[snapshot])

    def _get_snapshots(self, clock: int) -> tuple[Ints, Ints]:
        if not self._boot_ns[clock]:
            name = "its ftrace clock" if clock == self.ftrace_clock else f"clock {clock}"
            raise DecodeError(f"it has no snapshot that relates {name} to boot time")
        if len(self._sorted_snapshots.get(clock, ())) != len(self._boot_ns[clock]):
            self._sorted_snapshots[clock] = np.array(sorted(self._boot_ns[clock].items()), np.int64)
        clock_ns, boot_ns = self._sorted_snapshots[clock].T
        return clock_ns, boot_ns
