"""The table `wakeups`: what took the board out of idle, and the energy until every CPU was idle again."""

import numpy as np

from powermemo_gui.analysis.activity.schedule import FIRST_TASK, IDLE, SUSPENDED, UNKNOWN
from powermemo_gui.analysis.attribution.split import get_min_exposure_s
from powermemo_gui.analysis.flags import Flag, format_flag_column
from powermemo_gui.analysis.tables.common_columns import (
    COVERAGE,
    FLAGS,
    SOURCE,
    CellColumns,
    convert_to_cells,
    zip_rows,
)
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.notes import describe_power_states
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.analysis.waveform.rails import get_min_resolved_duration_s
from powermemo_gui.core.arrays import divide_or_nan
from powermemo_gui.core.table import Column

COLUMNS = (
    Column("cause", "Cause", str),
    Column("process", "First to run", str),
    Column("count", "Count", int),
    Column("time_s", "Time", unit="s", meaning="Until every CPU was idle again"),
    Column("energy_j", "Energy", unit="J", meaning="Of all rails, in that time"),
    Column("above_idle_j", "Above idle", unit="J", meaning="Less what the idle board would have drawn"),
    Column(
        "energy_each_j", "Each", unit="J", meaning="The mean of those that were measured from start to end"
    ),
    COVERAGE,
    FLAGS,
    SOURCE,
)
_STATE_NAMES = {UNKNOWN: "[unattributed]", SUSPENDED: "[suspended]", IDLE: "[idle]"}


def build_wakeups(query: TableQuery) -> TableData:
    """Return a row for each cause and first process, the costliest first, and then one for each state."""
    span = query.span
    correction = query.context.get_wakeup_correction(query.rail, query.split, query.progress)
    wakeups = query.context.get_wakeups(query.rail)
    totals = wakeups.compute_totals(span, correction, query.progress)
    is_exposed = totals.exposure_s > get_min_exposure_s(span)
    energy_j = np.where(is_exposed | (totals.measured_s > span.epsilon_s), totals.energy_j, np.nan)
    above_idle_j = energy_j - wakeups.get_idle_power_w(correction, query.progress) * totals.exposure_s
    above_idle_j[:FIRST_TASK] = np.nan
    count = np.where(wakeups.is_wakeup, totals.wakeup_count, np.nan)
    mean_energy_j = np.where(
        wakeups.is_wakeup, divide_or_nan(totals.complete_energy_j, totals.complete_count), np.nan
    )

    cause_order = FIRST_TASK + np.lexsort((-totals.time_s[FIRST_TASK:], -energy_j[FIRST_TASK:]))
    order = np.r_[cause_order, IDLE, SUSPENDED, UNKNOWN]
    order = order[(totals.time_s[order] > span.epsilon_s) | is_exposed[order]]
    labels = [*((_STATE_NAMES[state], None) for state in range(FIRST_TASK)), *wakeups.causes]
    flag_masks = {
        Flag.CLIPPED: totals.clipped_s[order] > span.epsilon_s,
        Flag.UNRESOLVED: divide_or_nan(totals.time_s, count)[order]
        < get_min_resolved_duration_s(query.layers),
    }
    columns: CellColumns = {
        "cause": [labels[row][0] for row in order],
        "process": [labels[row][1] for row in order],
        "count": [cell and int(cell) for cell in convert_to_cells(count[order])],
        "time_s": convert_to_cells(totals.time_s[order]),
        "energy_j": convert_to_cells(energy_j[order]),
        "above_idle_j": convert_to_cells(above_idle_j[order]),
        "energy_each_j": convert_to_cells(mean_energy_j[order]),
        "coverage": convert_to_cells(span.compute_coverage(totals.measured_s, totals.time_s)[order]),
        "flags": format_flag_column(flag_masks),
    }
    return TableData(zip_rows(columns), list(describe_power_states(query.context.power_states)))


TABLE = TableDefinition(
    name="wakeups",
    title="Wake-ups",
    columns=COLUMNS,
    build=build_wakeups,
    order=90,
    share_column="energy_j",
    tab=ResultsTab(order=40),
    export=DefaultExport(order=70, applies_to=lambda context: context.log.has_switches),
)
