"""The table `correlations`: how much of the variance in power and energy each metric explains."""

import numpy as np

from powermemo_gui.analysis.counters.correlation import compute_scatters
from powermemo_gui.analysis.counters.metrics import MetricColumn
from powermemo_gui.analysis.tables.counters.columns import transpose_rows
from powermemo_gui.analysis.tables.counters.notes import describe_events, describe_intervals
from powermemo_gui.analysis.tables.definition import DefaultExport, QueryOption, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, Row, TableQuery
from powermemo_gui.core.table import Column

COLUMNS = (
    Column("metric", "Metric", str),
    Column("r2_power", "R² with power", meaning="The part of the variance in power that it explains"),
    Column("r2_energy", "R² with energy", meaning="The part of the variance in energy that it explains"),
    MetricColumn("power_slope", "Watts for one more", meaning="The slope of the line against power"),
    MetricColumn("energy_slope", "Joules for one more", meaning="The slope of the line against energy"),
    Column("intervals", "Intervals", int, meaning="Those that are whole, measured and have this metric"),
)


def build_correlations(query: TableQuery) -> ColumnarTableData:
    """Return a row for each metric, in descending order of R² with power."""
    analysis = query.interval_analysis
    rows: list[Row] = [
        {
            "metric": metric.name,
            "r2_power": power.r2,
            "r2_energy": energy.r2,
            "power_slope": power.slope,
            "energy_slope": energy.slope,
            "intervals": len(power.x),
        }
        for metric, (power, energy) in compute_scatters(analysis)
    ]
    notes = [*describe_events(analysis), *describe_intervals(analysis)]
    if analysis.layers and any(np.isnan(row["r2_power"]) for row in rows):
        notes.append("A metric has no R² if it never varies, or has fewer than three whole intervals.")
    if analysis.layers and analysis.is_periodic:
        notes.append("The intervals are all as long, so power and energy tell the same story.")
    return ColumnarTableData(transpose_rows(COLUMNS, rows), notes)


TABLE = TableDefinition(
    name="correlations",
    title="Correlations",
    columns=COLUMNS,
    build=build_correlations,
    order=240,
    requires_counters=True,
    options=(QueryOption.PROCESS, QueryOption.THREAD, QueryOption.CPU, QueryOption.GROUP),
    export=DefaultExport(order=240),
)
