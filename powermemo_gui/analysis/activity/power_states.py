"""Each CPU's idle state and frequency, and the events that may have woken it, on run time."""

import re
from functools import cached_property

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog, BootLog, merge_boot_spans, merge_logged_spans
from powermemo_gui.analysis.activity.tracks import NO_VALUE, Track
from powermemo_gui.core.arrays import Array, Floats
from powermemo_gui.core.records import AWAKE, PowerKind, SpanKind
from powermemo_gui.core.spans import compute_overlap_s, subtract_spans

# The value of an idle track while the CPU's state is not known.
UNKNOWN_IDLE_STATE = AWAKE - 1
# Of several events before the first process runs, the one of the lowest rank is the cause.
_RANK_AND_LABEL = {
    PowerKind.RESUME: (0, "resume by interrupt"),
    PowerKind.SOURCE: (1, "wake-up source"),
    PowerKind.INTERRUPT: (2, "interrupt"),
    PowerKind.TIMER: (3, "timer"),
    PowerKind.FINE_TIMER: (4, "timer"),
}
_SCHEDULER_TICK_RANK = 5
# A timer interrupt or an IPI only delivers another cause.
_DELIVERY_INTERRUPT_RANK = 6
_DELIVERY_INTERRUPT_NAME = re.compile(r"timer|twd|^IPI")
# The label key of an idle state holds the CPU above these bits, since each CPU has its own states.
_IDLE_STATE_BITS = 8
_EVENT = np.dtype([("time_s", "<f8"), ("cpu", "<i4"), ("kind", "u1"), ("value", "<i8")])


class PowerStates:
    """The power events of all boots, in time order.

    The `value` of a wake-up cause, or of an idle event other than `AWAKE`, indexes `labels` and `ranks`.
    The rank of an idle state is its depth.
    """

    def __init__(self, log: ActivityLog) -> None:
        self._label_indices: dict[tuple[int, str], int] = {}
        boots = [boot for boot in log.boots if len(boot.activity.power)]
        events = np.concatenate([np.empty(0, _EVENT), *map(self._read_events, boots)])
        self.events = events[np.argsort(events["time_s"], kind="stable")]
        self.ranks = np.array([rank for rank, _ in self._label_indices], int)
        self.labels = [label for _, label in self._label_indices]
        self.has_causes = bool((self.events["kind"] > PowerKind.FREQUENCY).any())
        self.lost_s = merge_boot_spans(boots, SpanKind.POWER_LOST)
        unknown_s = merge_boot_spans(boots, SpanKind.POWER_LOST, SpanKind.LOST, SpanKind.SUSPENDED)
        self.known_s: Floats = subtract_spans(merge_logged_spans(boots), unknown_s)

    @cached_property
    def idle(self) -> dict[int, Track]:
        """Each CPU's idle state. It is known from one record to the next, unless records were lost."""
        return self._build_tracks(PowerKind.IDLE, UNKNOWN_IDLE_STATE)

    @cached_property
    def frequency_khz(self) -> dict[int, Track]:
        """Each CPU's frequency."""
        return self._build_tracks(PowerKind.FREQUENCY, NO_VALUE)

    def _build_tracks(self, kind: PowerKind, unknown_value: int) -> dict[int, Track]:
        events = self.events[self.events["kind"] == kind]
        return {
            cpu: self._build_track(events[events["cpu"] == cpu], unknown_value)
            for cpu in np.unique(events["cpu"]).tolist()
        }

    def _build_track(self, events: Array, unknown_value: int) -> Track:
        """Return the track of one CPU's events, reset to `unknown_value` at the end of each known span."""
        overlaps_known = compute_overlap_s(self.known_s, np.r_[events["time_s"], np.inf]) > 0
        time_s = np.r_[events["time_s"][overlaps_known], self.known_s[:, 1]]
        value = np.r_[events["value"][overlaps_known], [unknown_value] * len(self.known_s)]
        order = np.argsort(time_s, kind="stable")
        return Track.from_changes(time_s[order], value[order].astype(np.int64), unknown_value)

    def _read_events(self, boot: BootLog) -> Array:
        """Return the boot's events, registering their labels and replacing their values by label indices."""
        records = boot.activity.power
        events = np.empty(len(records), _EVENT)
        events["time_s"] = boot.time_transform.timestamps_to_run_time(records["time_ns"])
        for field in ("cpu", "kind", "value"):
            events[field] = records[field]
        is_idle_event = events["kind"] == PowerKind.IDLE
        enters_idle = is_idle_event & (events["value"] != AWAKE)
        events["value"] += enters_idle * (events["cpu"] << _IDLE_STATE_BITS)
        has_label = (events["kind"] != PowerKind.FREQUENCY) & ~(is_idle_event & (events["value"] == AWAKE))

        names = {
            (kind, value): boot.activity.names[name] for kind, value, name in boot.activity.labels.tolist()
        }
        keys = events["kind"].astype(np.int64) << 32 | events["value"] & 0xFFFFFFFF
        unique_keys, key_indices = np.unique(keys[has_label], return_inverse=True)
        label_indices = []
        for key in unique_keys.tolist():
            kind = key >> 32
            value = (key + 2**31) % 2**32 - 2**31  # the low 32 bits, sign-extended
            rank_and_label = _classify_event(kind, value, names.get((kind, value), ""))
            label_indices.append(self._label_indices.setdefault(rank_and_label, len(self._label_indices)))
        events["value"][has_label] = np.array(label_indices, np.int64)[key_indices]
        return events


def _classify_event(kind: int, value: int, name: str) -> tuple[int, str]:
    """Return an event's rank and label. `name` is empty if the log has none for it."""
    if kind == PowerKind.IDLE:
        depth = value & ((1 << _IDLE_STATE_BITS) - 1)
        return depth, name or f"state {depth}"
    rank, prefix = _RANK_AND_LABEL[PowerKind(kind)]
    if kind == PowerKind.FINE_TIMER and name.startswith("tick_"):
        return _SCHEDULER_TICK_RANK, "scheduler tick"
    if kind == PowerKind.INTERRUPT and _DELIVERY_INTERRUPT_NAME.search(name):
        rank = _DELIVERY_INTERRUPT_RANK
    if not name and kind in (PowerKind.INTERRUPT, PowerKind.RESUME):
        name = str(value)
    return rank, f"{prefix} {name}".strip()
