"""The table `cpus`: each CPU's counts over a range."""

import numpy as np

from powermemo_gui.analysis.counters.readings import EventCounts
from powermemo_gui.analysis.tables.counters.columns import (
    ALL_ROW_NAME,
    COUNTED,
    CPU,
    NAME,
    build_total_columns,
    measure_rails,
)
from powermemo_gui.analysis.tables.counters.notes import describe_events
from powermemo_gui.analysis.tables.definition import DefaultExport, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, TableQuery
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.time_range import TimeRange


def build_cpus(query: TableQuery) -> ColumnarTableData:
    """Return a row for each counted CPU, and then the total. Only the total has an energy."""
    analysis = query.interval_analysis
    readings = analysis.readings
    cpus = [*readings.counted_cpus, None]
    counts_by_event = {}
    for event in readings.events:
        counts = EventCounts(
            *np.hstack([np.array(readings.count_in_bins(event, query.span.cuts_s, cpu)) for cpu in cpus])
        )
        # An event that a CPU lacks must not lower the coverage of its other events.
        counts.coverage[[cpu not in (None, *readings.list_cpus(event)) for cpu in cpus]] = np.nan
        counts_by_event[event] = counts

    def measure_rows(span: TimeRange) -> dict[str, Floats]:
        unknown = np.full(len(readings.counted_cpus), np.nan)
        return {name: np.r_[unknown, total] for name, total in measure_rails(analysis, span).items()}

    times_s = {event: counts.time_s for event, counts in counts_by_event.items()}
    names = [*(f"CPU {cpu}" for cpu in readings.counted_cpus), ALL_ROW_NAME]
    total_columns = build_total_columns(analysis, counts_by_event, times_s, measure_rows)
    return ColumnarTableData([(CPU, cpus), (NAME, names), *total_columns], list(describe_events(analysis)))


TABLE = TableDefinition(
    name="cpus",
    title="CPUs",
    columns=(CPU, NAME, COUNTED),
    build=build_cpus,
    order=220,
    requires_counters=True,
    export=DefaultExport(order=220),
)
