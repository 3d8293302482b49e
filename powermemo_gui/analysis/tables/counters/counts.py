"""The table `counts`: the counts and CPU energy of each group of tasks over a range."""

from functools import cache

import numpy as np

from powermemo_gui.analysis.activity.grouping import arrange_as_tree, find_group_leaders
from powermemo_gui.analysis.activity.schedule import FIRST_TASK
from powermemo_gui.analysis.attribution.fit.uncertainty import ErrorLevel
from powermemo_gui.analysis.attribution.split import AttributedColumns, sum_rows
from powermemo_gui.analysis.counters.interval_analysis import NO_PROCESS_COUNTS_MESSAGE
from powermemo_gui.analysis.counters.readings import EventCounts
from powermemo_gui.analysis.counters.totals import count_by_row
from powermemo_gui.analysis.tables.counters.columns import (
    ALL_ROW_NAME,
    COUNTED,
    NAME,
    PID,
    build_total_columns,
    measure_rails,
    transpose_rows,
)
from powermemo_gui.analysis.tables.counters.notes import describe_events
from powermemo_gui.analysis.tables.definition import DefaultExport, QueryOption, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, ColumnValues, Row, TableQuery
from powermemo_gui.core.arrays import Floats, divide_or_nan
from powermemo_gui.core.table import Column
from powermemo_gui.core.time_range import TimeRange

_LABEL_COLUMNS = {
    "processes": (PID, NAME),
    "threads": (PID, Column("tid", "TID", int), NAME),
    "names": (NAME,),
    "tree": (PID, NAME, Column("parent_pid", "Parent", int), Column("depth", "Depth", int)),
}
_CPU_TIME = Column("cpu_time_s", "CPU time", unit="s")
_ENERGY = Column(
    "energy_j", "Energy", unit="J", meaning="A process's CPU energy; for [all], the rails' total"
)


def build_counts(query: TableQuery) -> ColumnarTableData:
    """Return a row for each group, the costliest first, then idle and the total. A tree sums descendants."""
    analysis = query.interval_analysis
    attribution = query.attribution
    log = query.context.log
    row_of_task = find_group_leaders(log, query.grouping)

    @cache
    def attribute_energy(span: TimeRange) -> AttributedColumns:
        row_of_owner = row_of_task[attribution.schedule.task_of_owner]
        totals = sum_rows(attribution.get_totals(span)[FIRST_TASK:], row_of_owner, len(log.tid))
        return attribution.compute_columns(totals, span, ErrorLevel.PROCESS)

    attributed = attribute_energy(query.span)
    rows = _build_label_rows(query, attributed)
    # An ancestor that was only added for the tree has no task.
    row_tasks = [row.get("task", -1) for row in rows]
    depths = [row.get("depth", 0) for row in rows]

    def gather_rows(values: Floats) -> Floats:
        """Return each row's value, given one for each task and then one for idle."""
        return _sum_subtrees(np.r_[values, np.nan][row_tasks], depths)

    def measure_rows(span: TimeRange) -> dict[str, Floats]:
        cpu_time_s = gather_rows(np.r_[attribute_energy(span).cpu_time_s, np.nan])
        energy_j = gather_rows(np.r_[attribute_energy(span).energy_j, np.nan])
        total = measure_rails(analysis, span)
        return {
            "energy_j": np.r_[energy_j, total["energy_j"]],
            "power_w": np.r_[divide_or_nan(energy_j, cpu_time_s), total["power_w"]],
        }

    counts_by_event = {}
    times_s = {}
    for event in analysis.readings.events:
        counts = count_by_row(analysis, event, row_of_task)
        total_counts = analysis.readings.count_in_bins(event, query.span.cuts_s)
        time_s = gather_rows(counts.time_s)
        coverage = divide_or_nan(gather_rows(counts.coverage * counts.time_s), time_s)
        counts_by_event[event] = EventCounts(
            *np.hstack([(gather_rows(counts.count), coverage, time_s), total_counts])
        )
        times_s[event] = total_counts.time_s.repeat(len(rows) + 1)

    total_cpu_time_s = attributed.cpu_time_s.sum() if log.has_switches else np.nan
    columns: list[ColumnValues] = [
        *transpose_rows(_LABEL_COLUMNS[query.grouping], [*rows, {"name": ALL_ROW_NAME}]),
        (_CPU_TIME, np.r_[gather_rows(np.r_[attributed.cpu_time_s, np.nan]), total_cpu_time_s]),
        (_ENERGY, measure_rows(query.span)["energy_j"]),
        *build_total_columns(analysis, counts_by_event, times_s, measure_rows),
    ]
    notes = list(describe_events(analysis))
    if not analysis.has_process_counts:
        notes.append(NO_PROCESS_COUNTS_MESSAGE)
    elif query.grouping == "tree":
        notes.append("Each row includes all that the process started.")
    return ColumnarTableData(columns, notes)


def _build_label_rows(query: TableQuery, attributed: AttributedColumns) -> list[Row]:
    """Return the groups that ran, and idle, each with its leading `task`."""
    if not query.interval_analysis.has_process_counts:
        return []
    log = query.context.log
    active = np.flatnonzero(attributed.cpu_time_s > query.span.epsilon_s)
    active = active[np.lexsort((-attributed.cpu_time_s[active], -attributed.energy_j[active]))]
    rows: list[Row] = [
        {
            "task": task,
            "pid": int(log.tid[log.process[task]]),
            "tid": int(log.tid[task]),
            "name": log.get_task_name(task),
            "cpu_time_s": attributed.cpu_time_s[task],
            "total_energy_j": np.nan_to_num(attributed.energy_j[task]),
        }
        for task in active.tolist()
    ]
    if query.grouping == "tree":
        rows = arrange_as_tree(log, {row["task"]: row for row in rows})
    return [*rows, {"task": len(log.tid), "name": "[idle]"}]


def _sum_subtrees(values: Floats, depths: list[int]) -> Floats:
    """Add descendants to rows in depth-first order, ignoring NaN. A subtree of only NaN stays NaN."""
    if not any(depths):
        return values
    sums = np.nan_to_num(values).tolist()
    is_known = (~np.isnan(values)).tolist()
    last_row_by_depth = {}
    parents = []
    for row, depth in enumerate(depths):
        last_row_by_depth[depth] = row
        parents.append(last_row_by_depth.get(depth - 1))
    for row, parent in reversed(list(enumerate(parents))):
        if parent is not None:
            sums[parent] += sums[row]
            is_known[parent] |= is_known[row]
    return np.where(is_known, sums, np.nan)


TABLE = TableDefinition(
    name="counts",
    title="Counts",
    columns=(NAME, _CPU_TIME, _ENERGY, COUNTED),
    build=build_counts,
    order=200,
    requires_counters=True,
    options=(QueryOption.GROUP,),
    export=DefaultExport(order=200),
)
