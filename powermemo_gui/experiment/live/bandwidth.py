"""Memory bandwidth while a run records. The run's tables do not depend on it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints, divide_or_nan, sum_by_group
from powermemo_gui.core.counter_records import NO_SET, UNKNOWN_TASK, group_counts_by_set
from powermemo_gui.core.records import IDLE_TASK, TASK, Activity, Boot
from powermemo_gui.core.table import Column, Table
from powermemo_gui.counters.bandwidth import Preset, find_controller_preset, select_preset
from powermemo_gui.experiment.events import BandwidthUpdate

COLUMNS = (
    Column("scope", "Scope", str),
    Column("pid", "PID", int),
    Column("name", "Name", str),
    Column("bandwidth_bytes_per_s", "Bandwidth", unit="B/s", meaning="Over the last half second or so"),
)
_MAX_ROWS = 30
_UPDATE_PERIOD_NS = 450_000_000
# A context switch and the reading that it causes have timestamps up to this fraction of an interval apart.
_EDGE_TOLERANCE = 0.01


class LiveBandwidth:
    """A process's bandwidth is its rate in the intervals where it ran alone, times its CPU share."""

    def __init__(self) -> None:
        self._reset(None, 0)

    def _reset(self, boot: Boot | None, start_ns: int) -> None:
        self._boot = boot
        self._start_ns = start_ns
        self._last_update_ns = start_ns
        self._names: list[str] = []
        self._tasks = np.zeros(0, TASK)
        self._requested_events: list[str] = []
        self._sets: dict[int, list[str]] = defaultdict(list)
        self._running_tasks = [IDLE_TASK] * (boot.cpus if boot else 0)
        self._presets: list[Preset | None] = [None, None]
        # Since the last update: each event's count and enabled time, by (event, set, CPU) and by task.
        self._set_totals: dict[tuple[str, int, int], Floats] = {}
        self._task_counts: dict[str, list[tuple[Ints, Array, Floats]]] = defaultdict(list)
        self._task_runtimes: list[tuple[Ints, Floats]] = []

    def add_activity(self, activity: Activity) -> BandwidthUpdate | None:
        """Process one batch. Return an update about twice per second of the log, if a preset is counted."""
        logged_ns = activity.get_logged_range_ns()
        if not logged_ns:
            return None
        if activity.boot != self._boot:
            self._reset(activity.boot, logged_ns[0])
        self._names += activity.names
        for name_index, set_index in activity.events.tolist():
            event_names = self._requested_events if set_index == NO_SET else self._sets[set_index]
            event_names.append(self._names[name_index])
        if len(activity.events):
            counted = list(dict.fromkeys(name for set_events in self._sets.values() for name in set_events))
            self._presets = [select_preset(counted), find_controller_preset(counted)]
        new_task_count = activity.tasks["task"].max(initial=-1) + 1 - len(self._tasks)
        if new_task_count > 0:
            self._tasks = np.r_[self._tasks, np.zeros(new_task_count, TASK)]
        self._tasks[activity.tasks["task"]] = activity.tasks
        if not any(self._presets):
            return None
        self._accumulate_counts(activity, self._find_interval_tasks(activity, logged_ns))
        is_due = logged_ns[1] - self._last_update_ns >= _UPDATE_PERIOD_NS
        return self._build_update(logged_ns[1]) if is_due and self._set_totals else None

    def take_missing_events(self) -> list[str]:
        """Return, once, the requested events that cannot be counted. The log lists them at its start."""
        requested = self._requested_events
        self._requested_events = []
        return [
            event for event in requested if not any(event in set_events for set_events in self._sets.values())
        ]

    def _find_interval_tasks(self, activity: Activity, logged_ns: tuple[int, int]) -> Ints:
        """Return each counter interval's task, or `UNKNOWN_TASK` if several ran.

        Also record task runtimes.
        """
        intervals = activity.stretches
        switches = activity.switches
        task = np.where(intervals["mixed"] > 0, UNKNOWN_TASK, intervals["task"])
        tolerance_ns = ((intervals["end_ns"] - intervals["start_ns"]) * _EDGE_TOLERANCE).astype(np.int64)
        for cpu in range(activity.boot.cpus):
            cpu_switches = switches[switches["cpu"] == cpu]
            is_unassigned = (intervals["cpu"] == cpu) & (task == UNKNOWN_TASK)
            running_task: Array = np.r_[
                cpu_switches["prev"][:1] if len(cpu_switches) else self._running_tasks[cpu],
                cpu_switches["next"],
            ]
            first = cpu_switches["time_ns"].searchsorted(
                (intervals["start_ns"] + tolerance_ns)[is_unassigned], "right"
            )
            last = cpu_switches["time_ns"].searchsorted((intervals["end_ns"] - tolerance_ns)[is_unassigned])
            task[is_unassigned] = np.where(first == last, running_task[first], UNKNOWN_TASK)
            self._running_tasks[cpu] = running_task[-1]
            edges_ns = np.r_[0, cpu_switches["time_ns"], logged_ns[1]].clip(*logged_ns)
            self._task_runtimes.append((running_task, np.diff(edges_ns) / 1e9))
        return task

    def _accumulate_counts(self, activity: Activity, task: Ints) -> None:
        intervals = activity.stretches
        preset_events = {event for preset in self._presets if preset for event in preset.events}
        enabled_s = intervals["on"] * (intervals["end_ns"] - intervals["start_ns"]) / 1e9
        for rows, events in group_counts_by_set(self._sets, intervals, activity.counts):
            for event, counts in events:
                if event in preset_events:
                    key = event, intervals["set"][rows[0]], intervals["cpu"][rows[0]]
                    self._set_totals[key] = self._set_totals.get(key, 0) + np.array(
                        [counts.sum(), enabled_s[rows].sum()]
                    )
                    self._task_counts[event].append((task[rows], counts, enabled_s[rows]))

    def _build_update(self, now_ns: int) -> BandwidthUpdate:
        estimate, controller = self._presets
        rows: list[tuple[str, int | None, str, float]] = []
        if controller:
            rows.append(
                ("controller", None, "Memory controller", sum(self._compute_cpu_rates(controller).values()))
            )
        if estimate:
            cpu_rates = self._compute_cpu_rates(estimate)
            rows.append(("system", None, "All CPUs", sum(cpu_rates.values())))
            rows += [("cpu", None, f"CPU {cpu}", rate) for cpu, rate in sorted(cpu_rates.items()) if cpu >= 0]
            (runtime_s,) = self._sum_by_process(self._task_runtimes)
            lines_per_s = sum(
                divide_or_nan(*self._sum_by_process(self._task_counts[event], 2)) for event in estimate.events
            )
            rates = estimate.line_bytes * lines_per_s * runtime_s * 1e9 / (now_ns - self._last_update_ns)
            for index in np.flatnonzero(runtime_s)[np.argsort(-rates[runtime_s > 0])[:_MAX_ROWS]]:
                _, tid, _, _, name, _ = self._tasks[index].tolist()
                rows.append(("process", tid, self._names[name], float(rates[index])))
        self._set_totals = {}
        self._task_counts = defaultdict(list)
        self._task_runtimes = []
        self._last_update_ns = now_ns
        table_rows = tuple((*row[:-1], None if np.isnan(row[-1]) else row[-1]) for row in rows)
        notes = tuple(
            f"An estimate, by {preset.name}: {preset.describe_formula()}"
            for preset in self._presets
            if preset
        )
        return BandwidthUpdate(
            (now_ns - self._start_ns) / 1e9, Table("bandwidth", COLUMNS, table_rows, notes=notes)
        )

    def _compute_cpu_rates(self, preset: Preset) -> dict[int, float]:
        """Return bytes per second by CPU; NaN where an event set was never scheduled."""
        rates: dict[int, float] = defaultdict(float)
        for (event, _, cpu), (count, enabled_s) in self._set_totals.items():
            if event in preset.events:
                rates[int(cpu)] += float(preset.line_bytes * count / enabled_s) if enabled_s > 0 else np.nan
        return rates

    def _sum_by_process(self, parts: Sequence[tuple[Array, ...]], columns: int = 1) -> list[Floats]:
        """Sum each column by process. Each of `parts` holds task indices, then `columns` value arrays."""
        task, *values = map(np.concatenate, zip([np.empty(0, int)] * (1 + columns), *parts, strict=True))
        process = self._tasks["process"][task[task >= 0]]
        return [sum_by_group(process, column[task >= 0], len(self._tasks)) for column in values]
