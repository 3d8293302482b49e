"""The table `intervals`: the counts, metrics and power of each counting interval."""

import numpy as np

from powermemo_gui.analysis.counters.totals import compute_min_coverage
from powermemo_gui.analysis.flags import Flag, format_flag_column
from powermemo_gui.analysis.tables.common_columns import COVERAGE
from powermemo_gui.analysis.tables.counters.columns import COUNTED
from powermemo_gui.analysis.tables.counters.notes import (
    describe_budgets,
    describe_estimates,
    describe_events,
    describe_intervals,
)
from powermemo_gui.analysis.tables.definition import DefaultExport, QueryOption, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, ColumnValues, TableQuery
from powermemo_gui.core.table import Cell, Column

_LEADING_COLUMNS = (
    Column("interval", "Interval", int),
    Column("start_s", "From (s)"),
    Column("end_s", "To (s)"),
    Column("duration_s", "Duration", unit="s"),
    Column("energy_j", "Energy", unit="J"),
    Column("power_w", "Power", unit="W", meaning="Over measured time"),
)
_OVER_BUDGET = Column("over_budget", "Over budget", str)
_FLAGS = Column(
    "flags",
    "Flags",
    str,
    meaning="over-budget: a process used more memory bandwidth than its budget\n"
    "partial: the range or the run holds only a part of this interval\n"
    "clipped: an input was at the end of its range, so the energy is wrong\n"
    "unresolved: shorter than two samples, so the meter is too slow for it",
)


def build_intervals(query: TableQuery) -> ColumnarTableData:
    """Return a row for each interval that overlaps the range."""
    analysis = query.interval_analysis
    row_count = len(analysis.interval_indices)
    leading_values = (
        analysis.interval_indices + 1,
        analysis.start_s,
        analysis.end_s,
        analysis.duration_s,
        analysis.power["energy_j"],
        analysis.power["power_w"],
    )
    columns: list[ColumnValues] = list(zip(_LEADING_COLUMNS, leading_values, strict=True))
    offenders: list[Cell] = [None] * row_count
    if query.counter_options.budgets:
        usage = analysis.usage
        for row, process in zip(
            usage.interval[usage.is_over_budget].tolist(), usage.process[usage.is_over_budget], strict=True
        ):
            name = query.context.log.get_task_name(process)
            offenders[row] = f"{offenders[row]}, {name}" if offenders[row] else name
        columns.append((_OVER_BUDGET, offenders))
    flag_masks = {
        Flag.OVER_BUDGET: np.array([names is not None for names in offenders], bool),
        Flag.PARTIAL: ~analysis.is_complete,
        Flag.CLIPPED: analysis.is_clipped,
        Flag.UNRESOLVED: analysis.is_unresolved,
    }
    columns += [
        *analysis.derived,
        *analysis.counts,
        *analysis.gauges,
        (COUNTED, compute_min_coverage(analysis.counts_by_event.values(), row_count)),
        (COVERAGE, analysis.power["coverage"]),
        (_FLAGS, format_flag_column(flag_masks)),
    ]
    notes = [
        *describe_events(analysis),
        *describe_intervals(analysis),
        *describe_estimates(analysis),
        *describe_budgets(analysis),
    ]
    return ColumnarTableData(columns, notes)


TABLE = TableDefinition(
    name="intervals",
    title="Intervals",
    columns=(*_LEADING_COLUMNS, COUNTED, COVERAGE, _FLAGS),
    build=build_intervals,
    order=230,
    requires_counters=True,
    options=(QueryOption.PROCESS, QueryOption.THREAD, QueryOption.CPU, QueryOption.GROUP),
    export=DefaultExport(order=230),
)
