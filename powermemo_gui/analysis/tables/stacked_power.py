"""The table `stack`, and the timeline's stacked plot: power over time by the costliest groups of tasks."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.activity.grouping import find_branch_roots, find_group_leaders
from powermemo_gui.analysis.activity.log import ActivityLog
from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.shares import ENERGY, TIME
from powermemo_gui.analysis.attribution.slices import compute_group_energy
from powermemo_gui.analysis.cache import get_or_compute
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.tables.common_columns import SOURCE, CellColumns, convert_to_cells, zip_rows
from powermemo_gui.analysis.tables.definition import QueryOption, TableDefinition
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.analysis.waveform.rails import integrate_outer_rails
from powermemo_gui.analysis.wifi.energy import compute_wifi_shares
from powermemo_gui.core.arrays import Floats, Ints, sum_by_group
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.table import Column
from powermemo_gui.core.time_range import TimeRange

MAX_GROUPS = 8
_TABLE_BIN_COUNT = 200
_OTHER_GROUPS_NAME = "[others]"
_REMAINDER_NAME = "[idle or unattributed]"
COLUMNS = (
    Column("start_s", "Start (s)"),
    Column("duration_s", "Duration", unit="s"),
    Column("name", "Name", str),
    Column("power_w", "Mean power", unit="W"),
    Column("energy_j", "Energy", unit="J"),
    SOURCE,
)


@dataclass(frozen=True, eq=False)
class TaskGroups:
    """The groups that cost most over the whole run."""

    names: list[str]
    # Each task's index into `names`, or `len(names)` for a task in none of the groups.
    group_of_task: Ints


class StackedPower:
    """The power of the costliest groups of tasks, in any bins of time."""

    def __init__(
        self,
        context: AnalysisContext,
        rail: str | None,
        split: str,
        grouping: str,
        progress: Progress = ignore_progress,
    ) -> None:
        self._context = context
        self._rail = rail
        self._cache_key = rail, split, grouping
        self.attribution = context.get_attribution(rail, split, progress)
        self.groups = _select_groups(context.log, self._compute_task_costs(), grouping)

    def compute_power_w(self, edges_s: Floats, progress: Progress = ignore_progress) -> Floats:
        """Return the mean power in each bin: a row for each group, the other tasks, and the remainder.

        A bin that was not completely measured is NaN.
        """
        bin_count = len(edges_s) - 1
        row_count = len(self.groups.names) + 1
        span = TimeRange(edges_s[0], edges_s[-1])
        energy_j = np.zeros((row_count, bin_count))

        attribution = self.attribution
        group_of_owner = self.groups.group_of_task[attribution.schedule.task_of_owner]
        cpu_j = compute_group_energy(
            attribution.chunks, attribution.accounts, group_of_owner, edges_s, progress
        )
        energy_j[: cpu_j.shape[1]] = cpu_j.T
        for wifi_rail in self._context.get_wifi_rails(self._rail):
            segments = wifi_rail.integrate_segments(span, edges_s)
            task = np.r_[self._context.traffic.frames["task"], -1][segments.frame]
            is_owned = segments.belongs_to_frame & (task >= 0)
            bins = (edges_s.searchsorted(segments.start_s[is_owned], "right") - 1).clip(0, bin_count - 1)
            flat_indices = self.groups.group_of_task[task[is_owned]] * bin_count + bins
            wifi_j = sum_by_group(flat_indices, np.nan_to_num(segments.energy_j[is_owned]), energy_j.size)
            energy_j += wifi_j.reshape(energy_j.shape)

        total_j, _, measured_s = integrate_outer_rails(self._context.get_layers(self._rail), edges_s, span)
        bin_s = np.diff(edges_s)
        power_w = np.vstack([energy_j, total_j - energy_j.sum(0)]) / bin_s
        return np.where(measured_s > bin_s * (1 - 1e-4), power_w, np.nan)

    def get_cached_power_w(self, edges_s: Floats, progress: Progress) -> Floats:
        """Return the same power through the disk cache. The edges must be evenly spaced."""
        key = "stack", self._cache_key, edges_s[0], edges_s[-1], len(edges_s)
        return get_or_compute(self._context.file, key, lambda: [self.compute_power_w(edges_s, progress)])[0]

    def _compute_task_costs(self) -> Floats:
        """Return each task's energy over the whole run. CPU time breaks ties, as in a run with no meter."""
        context = self._context
        task_count = len(context.log.tid)
        totals = self.attribution.get_totals(context.span)[FIRST_TASK:]
        task_of_owner = self.attribution.schedule.task_of_owner
        cpu_j = sum_by_group(
            task_of_owner, totals[:, : len(self.attribution.layers), ENERGY].sum(1), task_count
        )
        cpu_time_s = sum_by_group(task_of_owner, totals[..., TIME].max(1), task_count)
        wifi_rails = context.get_wifi_rails(self._rail)
        wifi = compute_wifi_shares(wifi_rails, context.traffic, np.arange(task_count), context.span)
        wifi_j = np.nan_to_num(wifi.energy_j[:task_count])
        return cpu_j.clip(0) + (wifi_j.clip(0) + 1e-9 * cpu_time_s)


def build_stack(query: TableQuery) -> TableData:
    """Return a row for each group in each of `_TABLE_BIN_COUNT` equal bins of the range."""
    stack = StackedPower(query.context, query.rail, query.split, query.grouping, query.progress)
    names = [*stack.groups.names, _OTHER_GROUPS_NAME, _REMAINDER_NAME]
    edges_s, bin_s = np.linspace(query.span.start_s, query.span.end_s, _TABLE_BIN_COUNT + 1, retstep=True)
    power_w = stack.compute_power_w(edges_s, query.progress).T.ravel()
    columns: CellColumns = {
        "start_s": convert_to_cells(edges_s[:-1].repeat(len(names))),
        "duration_s": [float(bin_s)] * len(power_w),
        "name": [*names] * _TABLE_BIN_COUNT,
        "power_w": convert_to_cells(power_w),
        "energy_j": convert_to_cells(power_w * bin_s),
    }
    return TableData(zip_rows(columns))


def _select_groups(log: ActivityLog, task_costs: Floats, grouping: str) -> TaskGroups:
    task_count = len(task_costs)
    leaders = find_branch_roots(log, task_costs) if grouping == "tree" else find_group_leaders(log, grouping)
    group_costs = sum_by_group(leaders, task_costs, task_count)
    costliest = np.argsort(-group_costs, kind="stable")[:MAX_GROUPS].tolist()
    selected = [task for task in costliest if group_costs[task] > 0]
    rank = np.full(task_count, len(selected))
    rank[selected] = np.arange(len(selected))
    names = [log.get_task_name(task) for task in selected]
    labels = [
        f"{name} {log.tid[task]}" if names.count(name) > 1 else name
        for task, name in zip(selected, names, strict=True)
    ]
    return TaskGroups(labels, rank[leaders])


TABLE = TableDefinition(
    name="stack",
    title="Stack",
    columns=COLUMNS,
    build=build_stack,
    order=130,
    options=(QueryOption.GROUP,),
)
