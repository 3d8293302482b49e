"""The table `ranges`: the summary of each named range."""

from dataclasses import asdict

from powermemo_gui.analysis.tables import rails, summary
from powermemo_gui.analysis.tables.common_columns import COVERAGE, FLAGS, SOURCE
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.core.table import Column
from powermemo_gui.core.time_range import TimeRange

COLUMNS = (
    Column("name", "Name", str),
    Column("start_s", "From (s)"),
    Column("end_s", "To (s)"),
    Column("duration_s", "Duration", unit="s"),
    Column("energy_j", "Energy", unit="J"),
    Column("mean_power_w", "Mean power", unit="W", meaning="Over measured time"),
    Column("note", "Note", str),
    COVERAGE,
    FLAGS,
    SOURCE,
)


def build_ranges(query: TableQuery) -> TableData:
    """Return a row for each bookmark, whatever the query's own range."""
    rows = []
    for bookmark in query.bookmarks:
        span = TimeRange(bookmark.start_s, bookmark.end_s)
        rail_rows, total_j = rails.build_rail_rows(query.context.file, query.rail, query.layers, span)
        summary_row = summary.build_summary_row(rail_rows, total_j, span.length_s, query.battery)
        rows.append(summary_row | asdict(bookmark))
    return TableData(rows)


TABLE = TableDefinition(
    name="ranges",
    title="Ranges",
    columns=COLUMNS,
    build=build_ranges,
    order=150,
    tab=ResultsTab(order=110, empty_text="No range has a name yet. Drag one out, and press Name…"),
    export=DefaultExport(order=110),
)
