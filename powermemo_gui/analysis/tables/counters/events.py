"""The table `events`: each event's total, and how completely it was counted."""

from powermemo_gui.analysis.counters.metrics import MetricColumn
from powermemo_gui.analysis.counters.totals import EventStatus, compute_event_totals
from powermemo_gui.analysis.tables.counters.columns import transpose_rows
from powermemo_gui.analysis.tables.counters.notes import describe_events
from powermemo_gui.analysis.tables.definition import DefaultExport, TableDefinition
from powermemo_gui.analysis.tables.query import ColumnarTableData, Row, TableQuery
from powermemo_gui.core.table import FRACTION, Column

COLUMNS = (
    Column("event", "Event", str),
    MetricColumn("count", "Count", int, meaning="Scaled by its time on"),
    MetricColumn("per_s", "A second"),
    Column("counted", "Counted", unit=FRACTION, meaning="The part of the time for which it was counted"),
    Column("cpus", "CPUs", str, meaning="Those that counted it, if it is told by CPU"),
    Column(
        "status",
        "Status",
        str,
        meaning="counted: all the time\nscaled: it took turns with others, so its count is an estimate\n"
        "partial: for a part of the range or of the CPUs, and the rest is left out\n"
        "not counted: never in this range\nmissing: the target does not have it",
    ),
)


def build_events(query: TableQuery) -> ColumnarTableData:
    """Return a row for each counted event, and then for each that the target lacks."""
    analysis = query.interval_analysis
    rows: list[Row] = [
        {
            "event": total.event,
            "count": total.total,
            "per_s": total.total / total.time_s if total.time_s else None,
            "counted": round(total.coverage, 3),
            "cpus": ",".join(map(str, total.cpus)) or None,
            "status": total.status.value,
        }
        for total in compute_event_totals(analysis)
    ]
    rows += [{"event": event, "status": EventStatus.MISSING.value} for event in analysis.readings.missing]
    return ColumnarTableData(transpose_rows(COLUMNS, rows), list(describe_events(analysis)))


TABLE = TableDefinition(
    name="events",
    title="Events",
    columns=COLUMNS,
    build=build_events,
    order=210,
    requires_counters=True,
    export=DefaultExport(order=210),
)
