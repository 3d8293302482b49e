"""The live list of the processes that use most CPU time. The run's tables do not depend on it."""

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.records import IDLE_TASK, TASK, Activity, Boot
from powermemo_gui.core.table import Column, Table

COLUMNS = (
    Column("pid", "PID", int),
    Column("name", "Name", str),
    Column("load", "Now", unit="%", meaning="Of one CPU, over the last second"),
    Column("power_w", "Power", unit="W", meaning="As the power model estimates it, over the last second"),
    Column("cpu_time_s", "CPU time", unit="s", meaning="Since the log began"),
)
_MAX_ROWS = 30
_UPDATE_PERIOD_NS = 900_000_000


class TopProcesses:
    def __init__(self) -> None:
        self._reset(None, 0)

    def _reset(self, boot: Boot | None, start_ns: int) -> None:
        self._boot = boot
        self._last_update_ns = start_ns
        self._names: list[str] = []
        self._tasks = np.zeros(0, TASK)
        self._cpu_time_ns = np.zeros((2, 0), np.int64)  # rows: since the last table, and in total
        self._energy_j = np.zeros(0)
        self._has_model = False
        self._running_tasks = [IDLE_TASK] * (boot.cpus if boot else 0)

    def add_activity(self, activity: Activity, energy_j: Floats | None = None) -> Table | None:
        """Process one batch, and return a new table about once per second of the log.

        `energy_j` is a power model's estimate, indexed by task. It may omit the newest tasks.
        """
        logged_ns = activity.get_logged_range_ns()
        if not logged_ns:
            return None
        if activity.boot != self._boot:
            self._reset(activity.boot, logged_ns[0])
        self._names += activity.names
        new_task_count = activity.tasks["task"].max(initial=-1) + 1 - len(self._tasks)
        if new_task_count > 0:
            self._tasks = np.r_[self._tasks, np.zeros(new_task_count, TASK)]
            self._cpu_time_ns = np.pad(self._cpu_time_ns, ((0, 0), (0, new_task_count)))
            self._energy_j = np.pad(self._energy_j, (0, new_task_count))
        self._tasks[activity.tasks["task"]] = activity.tasks
        if energy_j is not None:
            self._energy_j[: len(energy_j)] += energy_j
            self._has_model = True
        for cpu in range(activity.boot.cpus):
            switches = activity.switches[activity.switches["cpu"] == cpu]
            running_task = np.r_[self._running_tasks[cpu], switches["next"]]
            edges_ns = np.r_[logged_ns[0], switches["time_ns"].clip(*logged_ns), logged_ns[1]]
            is_known = (running_task >= 0) & np.r_[running_task[:-1] == switches["prev"], True]
            np.add.at(self._cpu_time_ns[0], running_task[is_known], np.diff(edges_ns)[is_known])
            self._running_tasks[cpu] = running_task[-1]
        return (
            self._build_table(logged_ns[1])
            if logged_ns[1] - self._last_update_ns >= _UPDATE_PERIOD_NS
            else None
        )

    def _build_table(self, now_ns: int) -> Table:
        process = self._tasks["process"]
        self._cpu_time_ns[1] += self._cpu_time_ns[0]
        recent_ns, total_ns = (np.bincount(process, task_ns, len(process)) for task_ns in self._cpu_time_ns)
        power_w = np.bincount(process, self._energy_j, len(process)) * 1e9 / (now_ns - self._last_update_ns)
        active = np.flatnonzero(recent_ns)
        rows = tuple(
            (
                int(self._tasks["tid"][index]),
                self._names[self._tasks["name"][index]],
                100 * float(recent_ns[index]) / (now_ns - self._last_update_ns),
                float(power_w[index]) if self._has_model else None,
                float(total_ns[index]) / 1e9,
            )
            for index in active[np.argsort(-recent_ns[active])[:_MAX_ROWS]]
        )
        self._cpu_time_ns[0] = 0
        self._energy_j[:] = 0
        self._last_update_ns = now_ns
        return Table("busiest", COLUMNS, rows)
