"""The schedule with each CPU's frequency and idle state merged in, and windows of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from powermemo_gui.analysis.activity.power_states import PowerStates
from powermemo_gui.analysis.activity.schedule import Schedule
from powermemo_gui.analysis.activity.tracks import Track
from powermemo_gui.analysis.attribution.topology import Topology, number_idle_states
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction

# The state of every CPU is stored once in this many events, or more rarely where there are many CPUs.
_SNAPSHOT_STRIDE = 4096


@dataclass(frozen=True, eq=False)
class EventWindow:
    """Event i gives the state of `cpu[i]` from `cuts_s[i]` on, and piece i lasts until `cuts_s[i + 1]`.

    The first events give every CPU's state at the window's start. `split_at` leaves `event_s` as
    `cuts_s` was, and gives each part of a piece the `midpoint_s` of the whole, so that it changes no sum.
    """

    cuts_s: Floats
    cpu: Ints
    owner: Ints
    operating_point: Ints
    idle_state: Ints
    midpoint_s: Floats
    event_s: Floats

    @classmethod
    def concatenate(cls, windows: Sequence[EventWindow]) -> EventWindow:
        """Join ascending windows. The last state of each holds until the next one starts."""
        cuts_s = np.concatenate([*(window.cuts_s[:-1] for window in windows), windows[-1].cuts_s[-1:]])
        return cls(
            cuts_s,
            np.concatenate([window.cpu for window in windows]),
            np.concatenate([window.owner for window in windows]),
            np.concatenate([window.operating_point for window in windows]),
            np.concatenate([window.idle_state for window in windows]),
            np.concatenate([window.midpoint_s for window in windows]),
            cuts_s,
        )

    @cached_property
    def next_event(self) -> Ints:
        """The index of the next event on the same CPU, or the number of events after the last."""
        by_cpu = np.argsort(self.cpu.astype(np.int16), kind="stable")
        is_last = np.diff(self.cpu[by_cpu], append=-1) != 0
        following = np.empty(len(by_cpu), np.int64)
        following[by_cpu] = np.where(is_last, len(by_cpu), np.roll(by_cpu, -1))
        return following

    def sum_over_cpus(self, values: Array) -> Floats:
        """Return for each piece the sum of `values[event]` over the events that are in force."""
        ended = np.bincount(self.next_event, values, len(values) + 1)[:-1]
        return np.cumsum(values - ended)

    def sum_until_next_event(self, values: Floats) -> Floats:
        """Return for each event the sum of `values[piece]` over the pieces for which it is in force."""
        running_sum = np.r_[0, np.cumsum(values)]
        return running_sum[self.next_event] - running_sum[:-1]

    def split_at(self, time_s: Floats, cpu: Ints) -> EventWindow:
        """Return the window with an event that restates `cpu[i]` at each `time_s[i]` inside it."""
        is_inside = (time_s > self.cuts_s[0]) & (time_s < self.cuts_s[-1])
        if not is_inside.any():
            return self
        order = np.argsort(time_s[is_inside], kind="stable")
        time_s = time_s[is_inside][order]
        cpu = cpu[is_inside][order]
        position = self.cuts_s.searchsorted(time_s, "right")
        restated = np.empty(len(time_s), np.int64)
        for cpu_index in np.unique(cpu).tolist():
            own_events = np.flatnonzero(self.cpu == cpu_index)
            is_own = cpu == cpu_index
            restated[is_own] = own_events[own_events.searchsorted(position[is_own]) - 1]
        source = np.insert(np.arange(len(self.cpu)), position, restated)
        return EventWindow(
            np.insert(self.cuts_s, position, time_s),
            self.cpu[source],
            self.owner[source],
            self.operating_point[source],
            self.idle_state[source],
            np.insert(self.midpoint_s, position, self.midpoint_s[position - 1]),
            self.event_s,
        )


@dataclass(frozen=True, eq=False)
class CpuEvents:
    """From `time_s[i]` on, `cpu[i]` has `owner[i]`, `operating_point[i]` and `idle_state[i]`.

    As in `schedule`, the first and last times are infinite, and event 0 has the owner `UNKNOWN`.
    """

    schedule: Schedule
    topology: Topology
    time_s: Floats
    cpu: Ints
    owner: Ints
    operating_point: Ints
    idle_state: Ints
    has_idle_states: bool = False

    @classmethod
    def from_schedule(cls, schedule: Schedule) -> CpuEvents:
        """Return the events of `schedule` alone, with no frequency or idle state."""
        unknown = np.broadcast_to(np.int32(0), len(schedule.cpu))
        topology = Topology.create_uniform(schedule.cpu_count)
        return cls(schedule, topology, schedule.time_s, schedule.cpu, schedule.owner, unknown, unknown)

    @classmethod
    def merge_states(
        cls, schedule: Schedule, states: PowerStates, frequency_khz: dict[int, Track]
    ) -> CpuEvents:
        """Return the events of `schedule`, and one for each change of `frequency_khz` or of idle state."""
        if not (frequency_khz or states.idle):
            return cls.from_schedule(schedule)
        topology = Topology.from_frequencies(schedule.cpu_count, frequency_khz)
        arrays = schedule.get_or_compute(
            f"events of {len(frequency_khz)} frequencies",
            lambda: _merge_changes(schedule, states, frequency_khz, topology),
        )
        time_s, cpu, (owner, operating_point, idle_state) = arrays
        return cls(schedule, topology, time_s, cpu, owner, operating_point, idle_state, bool(states.idle))

    def get_window(self, start_s: float, end_s: float) -> EventWindow:
        """Return the events from `start_s` to `end_s`, which must be finite."""
        first = int(self.time_s.searchsorted(start_s, "right"))
        last = max(int(self.time_s.searchsorted(end_s)), first)
        snapshot_index = first // self._snapshot_stride
        opening = self._snapshots[snapshot_index].copy()
        since_snapshot = np.arange(snapshot_index * self._snapshot_stride, first)
        opening[self.cpu[since_snapshot]] = since_snapshot
        cpus = np.arange(len(opening), dtype=np.int32)
        cuts_s = np.concatenate([np.full(len(cpus), float(start_s)), self.time_s[first:last], [end_s]])
        owner, operating_point, idle_state = (
            np.concatenate([values[opening], values[first:last]])
            for values in (self.owner, self.operating_point, self.idle_state)
        )
        cpu = np.concatenate([cpus, self.cpu[first:last]])
        midpoint_s = (cuts_s[:-1] + cuts_s[1:]) / 2
        return EventWindow(cuts_s, cpu, owner, operating_point, idle_state, midpoint_s, cuts_s)

    @property
    def _snapshot_stride(self) -> int:
        return max(_SNAPSHOT_STRIDE, 16 * self.schedule.cpu_count)

    @cached_property
    def _snapshots(self) -> Ints:
        """The latest event of each CPU before each multiple of the stride, indexed [snapshot, cpu]."""

        def compute() -> list[Array]:
            snapshots = np.zeros(
                (len(self.cpu) // self._snapshot_stride + 1, self.schedule.cpu_count), np.int64
            )
            _take_snapshots.select_implementation(len(self.cpu) // 4)(
                self.cpu, self._snapshot_stride, snapshots
            )
            return [snapshots]

        return self.schedule.get_or_compute(f"snapshots of {len(self.cpu)} events", compute)[0]


def _merge_changes(
    schedule: Schedule, states: PowerStates, frequency_khz: dict[int, Track], topology: Topology
) -> list[Array]:
    """Return the times, the CPUs, and an array of the three state fields indexed [field, event]."""
    changes = [(schedule.time_s[:-1], schedule.cpu, 0, schedule.owner)]
    for cpu in range(schedule.cpu_count):
        if track := frequency_khz.get(cpu):
            points = topology.find_points(cpu, track.value[1:])
            changes.append((track.time_s[1:-1], np.full(len(points), cpu, np.int32), 1, points))
        if track := states.idle.get(cpu):
            numbers = number_idle_states(states, track.value[1:])
            changes.append((track.time_s[1:-1], np.full(len(numbers), cpu, np.int32), 2, numbers))
    time_s = np.concatenate([*(times_s for times_s, *_ in changes), [np.inf]])
    order = np.argsort(time_s[:-1], kind="stable")
    time_s[:-1] = time_s[order]
    cpu_of_event = np.concatenate([cpus for _, cpus, *_ in changes])[order]
    field = np.concatenate([np.full(len(values), index, np.int8) for *_, index, values in changes])[order]
    value = np.concatenate([values for *_, values in changes], dtype=np.int32)[order]
    del order  # 8 bytes an event, which would add to the peak memory

    current = np.zeros((schedule.cpu_count, 3), np.int32)
    current[:, 1] = [topology.find_points(cpu, np.zeros(1, int))[0] for cpu in range(schedule.cpu_count)]
    fields = np.empty((3, len(value)), np.int32)
    _fill_forward.select_implementation(len(value))(cpu_of_event, field, value, current, fields)
    return [time_s, cpu_of_event, fields]


@LazyJitFunction
def _take_snapshots(cpu: Ints, stride: int, snapshots: Ints) -> None:
    for index in range(1, len(snapshots)):
        for cpu_index in range(snapshots.shape[1]):
            snapshots[index, cpu_index] = snapshots[index - 1, cpu_index]
        for event in range((index - 1) * stride, index * stride):
            snapshots[index, cpu[event]] = event


@LazyJitFunction
def _fill_forward(cpu: Ints, field: Ints, value: Ints, current: Ints, fields: Ints) -> None:
    """Apply each change to `current[cpu, field]`, and copy that CPU's state to `fields[:, event]`."""
    for event in range(len(cpu)):
        current[cpu[event], field[event]] = value[event]
        for index in range(len(fields)):
            fields[index, event] = current[cpu[event], index]
