"""Computes each core's event rates between context switches as the target's log arrives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints, sum_by_group
from powermemo_gui.core.counter_records import NO_SET, group_counts_by_set
from powermemo_gui.core.records import IDLE_TASK, Activity

# A counter and the clock are read microseconds apart, so a shorter segment would have a false rate.
MIN_SEGMENT_NS = 20_000
# The maximum weight of a task's earlier counts in the moving average of its rate.
_MAX_AVERAGE_WEIGHT_NS = 10e6


class RateSegments(NamedTuple):
    """`task` and each of `rates`, in events per second, have the shape (segments, CPUs)."""

    edges_ns: Array
    cpus: list[int]
    task: Ints
    rates: dict[str, Floats]


class LiveRates:
    """If sets are multiplexed, a segment gets its task's recent rate from while the set was scheduled.

    `counted` names the events that the target has. A rate is NaN while the counters are paused.
    """

    def __init__(self, events: Sequence[str], cpus: Sequence[int]) -> None:
        self._events = events
        self._cpus = cpus
        self.counted: set[str] = set()
        self._sets: dict[int, list[str]] = {}
        # For each event and CPU: rows of a time, and the totals by then of count, time on and time read.
        self._totals: dict[tuple[str, int], Floats] = {}
        self._timelines: dict[int, tuple[Array, Ints]] = {}
        self._recent_rates: dict[tuple[str, int], tuple[float, float]] = {}
        self._edges_ns = np.empty(0, np.int64)
        self._is_multiplexed = False

    def add_activity(self, activity: Activity, names: Sequence[str]) -> RateSegments | None:
        """Return the segments that `activity` completes, if any. `names` are all the boot's names so far."""
        for name, set_index in activity.events[activity.events["set"] != NO_SET].tolist():
            self._sets.setdefault(set_index, []).append(names[name])
            self.counted.add(names[name])
        self._add_switches(activity.switches)
        stretches = activity.stretches
        if not len(stretches):
            return None
        if not len(self._edges_ns):
            self._edges_ns = stretches["start_ns"].min(keepdims=True)
        cores = stretches[stretches["cpu"] >= 0]
        self._is_multiplexed |= bool(cores["on"].min(initial=1) < 0.9)
        until_ns = self._add_counts(stretches, activity.counts)
        new_ns = np.r_[activity.switches["time_ns"], until_ns] if self._is_multiplexed else cores["end_ns"]
        edges_ns = np.union1d(self._edges_ns, new_ns[new_ns > self._edges_ns[0]])
        edges_ns = edges_ns[np.r_[True, np.diff(edges_ns) >= MIN_SEGMENT_NS]]
        ready_count = max(int(edges_ns.searchsorted(until_ns, "right")), 1)
        edges_ns, self._edges_ns = edges_ns[:ready_count], edges_ns[ready_count - 1 :]
        cpus = [cpu for cpu in self._cpus if any((name, cpu) in self._totals for name in self._events)]
        if ready_count < 2 or not cpus:
            return None
        middles_ns = edges_ns[:-1] + np.diff(edges_ns) // 2
        task = np.column_stack(
            [self._timelines[cpu][1][self._find_timeline_indices(cpu, middles_ns)] for cpu in cpus]
        )
        rates = {
            name: np.column_stack(
                [
                    self._compute_rates(name, cpu, edges_ns, cpu_tasks)
                    for cpu, cpu_tasks in zip(cpus, task.T, strict=True)
                ]
            )
            for name in self._events
        }
        return RateSegments(edges_ns, cpus, task, rates)

    def _add_switches(self, switches: Array) -> None:
        """Extend each CPU's timeline. Before its first switch it has a unique task below `IDLE_TASK`."""
        for cpu in self._cpus:
            cpu_switches = switches[switches["cpu"] == cpu]
            time_ns, task = self._timelines.get(cpu, (np.zeros(1, np.int64), np.array([IDLE_TASK - 1 - cpu])))
            first_kept = max(time_ns.searchsorted(self._edges_ns[0] if len(self._edges_ns) else 0) - 1, 0)
            self._timelines[cpu] = (
                np.r_[time_ns[first_kept:], cpu_switches["time_ns"]],
                np.r_[task[first_kept:], cpu_switches["next"]],
            )

    def _find_timeline_indices(self, cpu: int, time_ns: Array) -> Ints:
        return (self._timelines[cpu][0].searchsorted(time_ns, "right") - 1).clip(0)

    def _add_counts(self, stretches: Array, counts: Array) -> int:
        """Return the time until which every set has been read."""
        ends_ns = []
        for indices, events in group_counts_by_set(self._sets, stretches, counts):
            intervals = stretches[indices]
            cpu = int(intervals["cpu"][0])
            length_ns = intervals["end_ns"] - intervals["start_ns"]
            ends_ns.append(intervals["end_ns"][-1])
            for name, counted in events:
                if name in self._events and cpu in self._cpus:
                    deltas = np.column_stack([counted, intervals["on"] * length_ns, length_ns])
                    earlier = self._totals.get((name, cpu), np.zeros((1, 4)))
                    earlier = earlier[max(earlier[:, 0].searchsorted(self._edges_ns[0]) - 1, 0) :]
                    after = earlier[-1, 1:] + np.cumsum(deltas, 0)
                    rows = np.column_stack(
                        [intervals["start_ns"], after - deltas, intervals["end_ns"], after]
                    )
                    self._totals[name, cpu] = np.r_[earlier, rows.reshape(-1, 4)]
                    self._update_recent_rates(name, cpu, intervals, deltas)
        return int(min(ends_ns))

    def _update_recent_rates(self, name: str, cpu: int, intervals: Array, deltas: Floats) -> None:
        """Update each task's moving-average rate from the intervals in which only that task ran."""
        first, middle, last = (
            self._find_timeline_indices(
                cpu, intervals["start_ns"] + (fraction * deltas[:, 2]).astype(np.int64)
            )
            for fraction in (0.01, 0.5, 0.99)
        )
        is_single_task = ((intervals["mixed"] == 0) | (first == last)) & (deltas[:, 1] > 0)
        tasks, task_indices = np.unique(self._timelines[cpu][1][middle[is_single_task]], return_inverse=True)
        sums = (
            sum_by_group(task_indices, column, len(tasks)).tolist() for column in deltas[is_single_task, :2].T
        )
        for task, count, on_ns in zip(tasks.tolist(), *sums, strict=True):
            per_ns, weight_ns = self._recent_rates.get((name, task), (0, 0))
            self._recent_rates[name, task] = (
                (per_ns * weight_ns + count) / (weight_ns + on_ns),
                min(weight_ns + on_ns, _MAX_AVERAGE_WEIGHT_NS),
            )

    def _compute_rates(self, name: str, cpu: int, edges_ns: Array, task: Ints) -> Floats:
        """Return the events per second in each segment between `edges_ns`."""
        totals = self._totals.get((name, cpu), np.zeros((1, 4)))
        count, on_ns, read_ns = (
            np.diff(np.interp(edges_ns, totals[:, 0], column)) for column in totals.T[1:]
        )
        per_ns = count / np.where(on_ns > 0, on_ns, np.nan)
        if self._is_multiplexed:
            tasks, task_indices = np.unique(task, return_inverse=True)
            recent = np.array(
                [self._recent_rates.get((name, index), (np.nan,))[0] for index in tasks.tolist()]
            )[task_indices]
            # A task too brief to have been counted by itself is like the rest of this core's work.
            core_average = np.where(
                task == IDLE_TASK, 0, count.sum() / max(on_ns[task != IDLE_TASK].sum(), MIN_SEGMENT_NS)
            )
            per_ns = np.where(np.isnan(recent), core_average, recent)
        return np.where(2 * read_ns > np.diff(edges_ns), 1e9 * per_ns, np.nan)
