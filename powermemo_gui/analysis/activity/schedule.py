"""The schedule: the owner of every CPU at every moment.

An *owner* is one of the three states below, a task outside any block, or a task on a call path. Markers
therefore divide time just as context switches do, and one attribution serves processes and blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.activity.log import ActivityLog, BootLog
from powermemo_gui.analysis.activity.nesting import NO_INDEX
from powermemo_gui.analysis.activity.tracks import Track
from powermemo_gui.analysis.cache import get_or_compute
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction
from powermemo_gui.core.records import EVERY_CPU, SpanKind
from powermemo_gui.core.spans import merge_spans
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.validation import check_switches

# Owners: three states, then the tasks, then the call paths.
UNKNOWN, SUSPENDED, IDLE, FIRST_TASK = range(4)
# The kinds of `_Changes`.
_LOSS, _SUSPEND, _PATH = range(3)
# A schedule with fewer switches is computed as fast as it could be stored.
_MIN_CACHED_SWITCHES = 3_000_000
# How far the spans before and after the log extend. They are finite, so that their lengths can be subtracted.
_HORIZON_S = 1e8
ComputeArrays = Callable[[], Sequence[Array]]


@dataclass(frozen=True, eq=False)
class Schedule:
    """From `time_s[i]` on, `cpu[i]` belongs to `owner[i]`. The first and last times are infinite."""

    time_s: Floats
    cpu: Ints
    owner: Ints
    cpu_count: int
    # The task of each owner from `FIRST_TASK` on.
    task_of_owner: Ints
    # The owner that is call path 0.
    first_path: int
    # The duration limits below which slices are counted separately.
    short_slice_limits_s: tuple[float, ...]
    # A row for each task: the count of all its slices, then of those shorter than each limit.
    slice_counts: Ints
    # Each task's total CPU time.
    cpu_time_s: Floats
    # Takes a key and a function, and caches the function's arrays on disk if the schedule is large.
    get_or_compute: Callable[[str, ComputeArrays], Sequence[Array]]

    @property
    def owner_count(self) -> int:
        """The number of owners, including the states."""
        return FIRST_TASK + len(self.task_of_owner)

    @cached_property
    def lanes(self) -> list[Track]:
        """A track for each CPU. Its values are owners minus `FIRST_TASK`, so the states are negative."""

        def compute_arrays() -> list[Array]:
            arrays: list[Array] = []
            for cpu in range(self.cpu_count):
                events = 1 + np.flatnonzero(self.cpu[1:] == cpu)
                values = self.owner[events] - FIRST_TASK
                track = Track.from_changes(self.time_s[events], values, UNKNOWN - FIRST_TASK)
                arrays += [track.time_s, track.value, track.cumulative_busy_s]
            return arrays

        arrays = self.get_or_compute("lanes", compute_arrays)
        return [Track(*arrays[start : start + 3]) for start in range(0, len(arrays), 3)]

    @cached_property
    def unknown_s(self) -> Floats:
        """The spans in which the owner of some CPU is not known."""
        return self.get_state_spans_s(UNKNOWN)

    def get_state_spans_s(self, state: int, cpu: int | None = None) -> Floats:
        """Return the finite spans, shape (n, 2), in which `cpu`, or any CPU, was in `state`."""
        lanes = self.lanes if cpu is None else [self.lanes[cpu]]
        spans_s = merge_spans(
            [np.column_stack(lane.get_spans(lane.value == state - FIRST_TASK)[:2]) for lane in lanes]
        )
        farthest_event_s = np.abs(self.time_s[[1, -2]]).max() if len(self.cpu) > 1 else 0
        limit_s = _HORIZON_S + farthest_event_s
        return spans_s[spans_s[:, 1] > spans_s[:, 0]].clip(-limit_s, limit_s)


class _Changes(NamedTuple):
    """Everything that changes an owner without a context switch, in time order.

    For `_LOSS` and `_SUSPEND`, `subject` is a CPU or `EVERY_CPU`, and `value` is +1 at the start and -1 at
    the end. For `_PATH`, `subject` is the task's owner index and `value` is its new owner.
    """

    time_s: Floats
    kind: Ints
    subject: Ints
    value: Ints


def build_schedule(run: RunFile, log: ActivityLog, short_slice_limits_s: Sequence[float]) -> Schedule:
    """Return the run's schedule, counting each task's slices shorter than each of `short_slice_limits_s`."""

    def cache_if_large(key: str, compute: ComputeArrays) -> Sequence[Array]:
        if sum(boot.switch_count for boot in log.boots) < _MIN_CACHED_SWITCHES:
            return compute()
        return get_or_compute(run, (key, short_slice_limits_s), compute)

    time_s, cpu, owner, slice_counts, cpu_time_s = cache_if_large(
        "schedule", lambda: _compute_arrays(log, short_slice_limits_s)
    )
    task_count = len(log.tid)
    return Schedule(
        time_s=time_s,
        cpu=cpu,
        owner=owner,
        cpu_count=_count_cpus(log),
        task_of_owner=np.r_[np.arange(task_count), log.nesting.paths.task],
        first_path=FIRST_TASK + task_count,
        short_slice_limits_s=tuple(short_slice_limits_s),
        slice_counts=slice_counts,
        cpu_time_s=cpu_time_s,
        get_or_compute=cache_if_large,
    )


def _count_cpus(log: ActivityLog) -> int:
    return max((boot.activity.boot.cpus for boot in log.boots if boot.switch_count), default=1)


def _compute_arrays(log: ActivityLog, short_slice_limits_s: Sequence[float]) -> Sequence[Array]:
    """Return the schedule's times, CPUs and owners, and each task's slice counts and CPU time."""
    task_count = len(log.tid)
    # One spare row, because a boot may have no task but idle.
    slice_counts = np.zeros((task_count + 1, 1 + len(short_slice_limits_s)), np.int64)
    cpu_time_s = np.zeros(task_count + 1)

    boot_inputs = []
    capacity = 2  # the two infinite times
    for boot in log.boots:
        if boot.switch_count:
            switch_s, switches = _read_sorted_switches(log, boot)
            changes = _collect_changes(log, boot, switch_s, switches)
            boot_inputs.append((boot, switch_s, switches, changes))
            all_cpu_change_count = int(np.count_nonzero(changes.subject == EVERY_CPU))
            capacity += len(switch_s) + len(changes.kind) + _count_cpus(log) * all_cpu_change_count

    time_s = np.empty(capacity)
    cpu = np.zeros(capacity, np.int32)
    owner = np.zeros(capacity, np.int32)
    time_s[0] = -np.inf
    event_count = 1
    for boot, switch_s, switches, changes in boot_inputs:
        initial_owner = np.full(boot.activity.boot.cpus, IDLE, np.int32)
        owner_after_switch = np.empty(len(switches), np.int32)
        _pair_switches.select_implementation(capacity)(
            switch_s,
            switches["cpu"],
            switches["prev"],
            switches["next"],
            boot.first_task,
            np.array(short_slice_limits_s, float),
            boot.start_s,
            boot.end_s,
            initial_owner,
            owner_after_switch,
            slice_counts,
            cpu_time_s,
        )
        event_count = _merge_events.select_implementation(capacity)(
            switch_s,
            switches["cpu"],
            owner_after_switch,
            initial_owner,
            *changes,
            task_count,
            time_s,
            cpu,
            owner,
            event_count,
        )
    time_s[event_count] = np.inf
    time_s = time_s[: event_count + 1]
    if len(boot_inputs) > 1:  # the error of their clock maps may let two boots overlap
        np.maximum.accumulate(time_s, out=time_s)
    return time_s, cpu[:event_count], owner[:event_count], slice_counts[:-1], cpu_time_s[:-1]


def _read_sorted_switches(log: ActivityLog, boot: BootLog) -> tuple[Floats, Array]:
    """Return the run times and records of the boot's context switches, in time order."""
    switches = boot.stored_switches.read()
    check_switches(log.path, switches, boot.activity)
    time_s = boot.time_transform.timestamps_to_run_time(switches["time_ns"])
    if (time_s[1:] < time_s[:-1]).any():
        order = np.argsort(time_s, kind="stable")
        time_s = time_s[order]
        switches = switches[order]
    # An interrupted run may hold a few switches after the end of its log.
    logged_count = np.searchsorted(time_s, boot.end_s, side="right")
    return time_s[:logged_count], switches[:logged_count]


def _collect_changes(log: ActivityLog, boot: BootLog, switch_s: Floats, switches: Array) -> _Changes:
    # Each part has the fields of `_Changes`, as arrays or scalars. Time outside the log counts as a loss.
    parts: list[tuple[object, ...]] = [
        (np.array([boot.start_s, boot.end_s]), _LOSS, EVERY_CPU, np.array([-1, 1]))
    ]
    lost_start_s, lost_end_s, lost_cpu = boot.get_spans_s(SpanKind.LOST)
    for cpu in range(boot.activity.boot.cpus):
        affects_cpu = (lost_cpu == cpu) | (lost_cpu == EVERY_CPU)
        if affects_cpu.any():
            cpu_switch_s = switch_s[switches["cpu"] == cpu]
            start_s, end_s = _widen_losses(lost_start_s[affects_cpu], lost_end_s[affects_cpu], cpu_switch_s)
            parts += [(start_s, _LOSS, cpu, 1), (end_s, _LOSS, cpu, -1)]

    suspend_s, resume_s, _ = boot.get_spans_s(SpanKind.SUSPENDED)
    parts += [(suspend_s, _SUSPEND, EVERY_CPU, 1), (resume_s, _SUSPEND, EVERY_CPU, -1)]

    nesting = log.nesting
    last_task = boot.first_task + boot.activity.tasks["task"].max(initial=-1)
    is_in_boot = (nesting.task >= boot.first_task) & (nesting.task <= last_task)
    task = nesting.task[is_in_boot]
    path = nesting.path[is_in_boot]
    owner = FIRST_TASK + np.where(path == NO_INDEX, task, len(log.tid) + path)
    parts.append((nesting.time_s[is_in_boot], _PATH, FIRST_TASK + task, owner))

    columns = zip(*(np.broadcast_arrays(*map(np.asarray, part)) for part in parts), strict=True)
    time_s, kind, subject, value = (np.concatenate(column) for column in columns)
    time_s = time_s.clip(boot.start_s, boot.end_s)
    order = np.argsort(time_s, kind="stable")
    return _Changes(time_s[order], kind[order], subject[order], value[order])


def _widen_losses(start_s: Floats, end_s: Floats, switch_s: Floats) -> tuple[Floats, Floats]:
    """Return one CPU's lost spans, plus each gap before, between or after them that contains no switch.

    A switch identifies the tasks on both sides of it, but only as far as the nearest loss.
    """
    order = np.argsort(start_s)
    start_s = start_s[order]
    end_s = np.maximum.accumulate(end_s[order])
    gap_start_s = np.r_[-np.inf, end_s]
    gap_end_s = np.r_[start_s, np.inf]
    has_no_switch = np.searchsorted(switch_s, gap_end_s, side="right") == np.searchsorted(
        switch_s, gap_start_s
    )
    is_unknown = has_no_switch & (gap_start_s < gap_end_s)
    return np.r_[start_s, gap_start_s[is_unknown]], np.r_[end_s, gap_end_s[is_unknown]]


@LazyJitFunction
def _pair_switches(
    switch_s: Floats,
    switch_cpu: Ints,
    outgoing: Ints,
    incoming: Ints,
    first_task: int,
    short_limits_s: Floats,
    start_s: float,
    end_s: float,
    initial_owner: Ints,
    owner_after_switch: Ints,
    slice_counts: Ints,
    cpu_time_s: Floats,
) -> None:
    """Pair each switch with the previous one on its CPU, writing the last four arguments.

    A slice whose two switches disagree about its task is `UNKNOWN`.
    """
    cpu_count = len(initial_owner)
    switch_count = len(switch_s)
    last_switch = np.full(cpu_count, -1, np.int64)
    # The last `cpu_count` iterations close each CPU's open slice.
    for index in range(switch_count + cpu_count):
        if index < switch_count:
            cpu = switch_cpu[index]
            slice_end_s = switch_s[index]
            ended_task = outgoing[index]
            owner_after_switch[index] = (
                IDLE if incoming[index] < 0 else FIRST_TASK + first_task + incoming[index]
            )
        else:
            cpu = index - switch_count
            slice_end_s = end_s
            if last_switch[cpu] < 0:
                continue
            ended_task = incoming[last_switch[cpu]]
        previous = last_switch[cpu]
        last_switch[cpu] = index
        if previous < 0:
            initial_owner[cpu] = IDLE if ended_task < 0 else FIRST_TASK + first_task + ended_task
        elif incoming[previous] != ended_task:
            owner_after_switch[previous] = UNKNOWN
            continue
        length_s = slice_end_s - (start_s if previous < 0 else switch_s[previous])
        task = first_task + max(ended_task, 0)
        # Multiplying by this avoids a branch that the processor cannot predict.
        is_counted = (ended_task >= 0) & (length_s > 0)
        slice_counts[task, 0] += is_counted
        cpu_time_s[task] += is_counted * length_s
        for limit in range(len(short_limits_s)):
            slice_counts[task, 1 + limit] += is_counted & (length_s < short_limits_s[limit])


@LazyJitFunction
def _merge_events(
    switch_s: Floats,
    switch_cpu: Ints,
    owner_after_switch: Ints,
    running: Ints,
    change_s: Floats,
    change_kind: Ints,
    change_subject: Ints,
    change_value: Ints,
    task_count: int,
    event_s: Floats,
    event_cpu: Ints,
    event_owner: Ints,
    event_count: int,
) -> int:
    """Interleave switches and changes into the `event_` arrays from `event_count` on; return the new count.

    `running` starts as each CPU's initial owner, and is overwritten.
    """
    cpu_count = len(running)
    loss_depth = np.ones(cpu_count, np.int64)  # until the log starts
    suspend_depth = 0
    # Maps a task's owner index to the owner of its current call path.
    current_owner = np.arange(FIRST_TASK + task_count)
    switch = 0
    for change in range(len(change_s)):
        while switch < len(switch_s) and switch_s[switch] <= change_s[change]:
            cpu = switch_cpu[switch]
            running[cpu] = owner_after_switch[switch]
            if suspend_depth <= 0 and loss_depth[cpu] <= 0:
                event_s[event_count] = switch_s[switch]
                event_cpu[event_count] = cpu
                event_owner[event_count] = current_owner[owner_after_switch[switch]]
                event_count += 1
            switch += 1

        kind = change_kind[change]
        subject = change_subject[change]
        if kind == _SUSPEND:
            suspend_depth += change_value[change]
        elif kind == _PATH:
            current_owner[subject] = change_value[change]
        for cpu in range(cpu_count):
            if subject != EVERY_CPU and subject != (running[cpu] if kind == _PATH else cpu):
                continue
            if kind == _LOSS:
                loss_depth[cpu] += change_value[change]
            event_s[event_count] = change_s[change]
            event_cpu[event_count] = cpu
            if suspend_depth > 0:
                event_owner[event_count] = SUSPENDED
            elif loss_depth[cpu] > 0:
                event_owner[event_count] = UNKNOWN
            else:
                event_owner[event_count] = current_owner[running[cpu]]
            event_count += 1
            if subject != EVERY_CPU:
                break
    return event_count
