"""Record types of a target's activity, on its own clock.

A *task* is one lifetime of one thread, indexed from 0 in each boot.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.counter_records import COUNT, COUNTER_READING, EVENT, GAUGE, PERIOD
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.radio_records import FRAME, LINK, PACKET, SOCKET
from powermemo_gui.core.stack_records import SAMPLE, SITE, STACK_INDEX, SYMBOL

IDLE_TASK = -1
END_OF_BLOCK = -1
NO_TASK = -1
EVERY_CPU = -1
AWAKE = -1
NEVER_NS = np.iinfo(np.int64).max
MAX_CPUS = 4096

SWITCH = np.dtype([("time_ns", "<i8"), ("cpu", "<i4"), ("prev", "<i4"), ("next", "<i4")])
MARKER = np.dtype([("time_ns", "<i8"), ("task", "<i4"), ("name", "<i4")])
# `task` starts life inside the block `name`, which the shell `origin` has open.
INHERITED = np.dtype([("time_ns", "<i8"), ("task", "<i4"), ("name", "<i4"), ("origin", "<i4")])
INTERVAL = np.dtype([("start_ns", "<i8"), ("end_ns", "<i8"), ("name", "<i4")])
SPAN = np.dtype([("start_ns", "<i8"), ("end_ns", "<i8"), ("kind", "<i4"), ("cpu", "<i4")])
# `value` is an idle state's number or `AWAKE`, a frequency in kHz, or a cause's id.
POWER = np.dtype([("time_ns", "<i8"), ("cpu", "<i2"), ("kind", "<i2"), ("value", "<i4")])
# The name of a power record's value. For an idle state, `value` is CPU << 8 | state index.
LABEL = np.dtype([("kind", "<i4"), ("value", "<i4"), ("name", "<i4")])
# The sync pin went to this `level`.
PIN = np.dtype([("time_ns", "<i8"), ("level", "<i8")])
# `process` is the task that leads the thread group. A later row for a task replaces the earlier ones.
TASK = np.dtype(
    [
        ("task", "<i4"),
        ("tid", "<i4"),
        ("process", "<i4"),
        ("parent", "<i4"),
        ("name", "<i4"),
        ("exit_ns", "<i8"),
    ]
)


def parse_cpus(text: str) -> tuple[int, ...]:
    """Return the sorted CPU indexes in a list such as `0,2,4-7`. Raises InputError if it is invalid."""
    cpus: set[int] = set()
    for part in text.replace(" ", "").split(","):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MAX_CPUS:
            raise InputError(f"'{text}' is not a list of CPUs. Write it like 0,2 or 4-7.")
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(cpus))


class SpanKind(IntEnum):
    LOGGED = 0
    LOST = 1
    SUSPENDED = 2
    MARKS_LOST = 3
    PACKETS_LOST = 4
    POWER_LOST = 5


class PowerKind(IntEnum):
    """All but the first two may wake a board. `RESUME` names the interrupt that ended the last suspend."""

    IDLE = 0
    FREQUENCY = 1
    INTERRUPT = 2
    FINE_TIMER = 3
    TIMER = 4
    SOURCE = 5
    RESUME = 6


@dataclass(frozen=True)
class Boot:
    """One boot of the target: its clock does not carry over to the next.

    `packets` says what recorded its Wi-Fi's packets, if anything did.
    """

    clock: str
    cpus: int
    recorder: str
    packets: str = ""


@dataclass(frozen=True, eq=False)
class Activity:
    """Records of one boot, or a further batch of them. `names` continues the boot's list of strings."""

    boot: Boot
    names: tuple[str, ...] = ()
    tasks: Array = field(default_factory=lambda: np.empty(0, TASK))
    switches: Array = field(default_factory=lambda: np.empty(0, SWITCH))
    markers: Array = field(default_factory=lambda: np.empty(0, MARKER))
    inherited: Array = field(default_factory=lambda: np.empty(0, INHERITED))
    intervals: Array = field(default_factory=lambda: np.empty(0, INTERVAL))
    spans: Array = field(default_factory=lambda: np.empty(0, SPAN))
    packets: Array = field(default_factory=lambda: np.empty(0, PACKET))
    frames: Array = field(default_factory=lambda: np.empty(0, FRAME))
    sockets: Array = field(default_factory=lambda: np.empty(0, SOCKET))
    links: Array = field(default_factory=lambda: np.empty(0, LINK))
    labels: Array = field(default_factory=lambda: np.empty(0, LABEL))
    power: Array = field(default_factory=lambda: np.empty(0, POWER))
    pins: Array = field(default_factory=lambda: np.empty(0, PIN))
    events: Array = field(default_factory=lambda: np.empty(0, EVENT))
    counts: Array = field(default_factory=lambda: np.empty(0, COUNT))
    stretches: Array = field(default_factory=lambda: np.empty(0, COUNTER_READING))
    periods: Array = field(default_factory=lambda: np.empty(0, PERIOD))
    gauges: Array = field(default_factory=lambda: np.empty(0, GAUGE))
    sites: Array = field(default_factory=lambda: np.empty(0, SITE))
    symbols: Array = field(default_factory=lambda: np.empty(0, SYMBOL))
    stack_sites: Array = field(default_factory=lambda: np.empty(0, STACK_INDEX))
    stack_depths: Array = field(default_factory=lambda: np.empty(0, STACK_INDEX))
    samples: Array = field(default_factory=lambda: np.empty(0, SAMPLE))

    def get_spans(self, kind: SpanKind) -> Array:
        """Return the spans of `kind`."""
        return self.spans[self.spans["kind"] == kind]

    def get_logged_range_ns(self) -> tuple[int, int] | None:
        """Return the times of the log's first and last event, or None if nothing was logged."""
        spans = self.get_spans(SpanKind.LOGGED)
        return (int(spans["start_ns"].min()), int(spans["end_ns"].max())) if len(spans) else None


class StringTable:
    """A string table: assigns each distinct string an index, and returns the new strings in batches."""

    def __init__(self) -> None:
        self._index_by_name: dict[str, int] = {}
        self._pending_names: list[str] = []

    def intern(self, name: str) -> int:
        """Return the index of `name`, adding it if it is new."""
        if name not in self._index_by_name:
            self._index_by_name[name] = len(self._index_by_name)
            self._pending_names.append(name)
        return self._index_by_name[name]

    def take_new_names(self) -> tuple[str, ...]:
        """Return the strings added since the previous call."""
        names = tuple(self._pending_names)
        self._pending_names = []
        return names
