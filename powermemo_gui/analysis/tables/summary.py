"""The table `summary`: a range's headline figures, with the battery life that they imply."""

from powermemo_gui.analysis.battery import Battery
from powermemo_gui.analysis.flags import format_flags, parse_flags
from powermemo_gui.analysis.tables.common_columns import COVERAGE, FLAGS, SOURCE
from powermemo_gui.analysis.tables.definition import DefaultExport, TableDefinition
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.analysis.tables.rails import select_outermost_rows
from powermemo_gui.core.table import Column

COLUMNS = (
    Column("duration_s", "Duration", unit="s"),
    Column("energy_j", "Energy", unit="J"),
    Column("mean_power_w", "Mean power", unit="W", meaning="Over measured time"),
    Column("rail", "Largest rail", str, meaning="The charges and peaks of several rails do not add up"),
    Column("charge_c", "Its charge", unit="C"),
    Column("peak_power_w", "Its peak power", unit="W"),
    Column("battery_life_s", "Battery life", unit="s", meaning="At this mean, with no loss in conversion"),
    COVERAGE,
    FLAGS,
    SOURCE,
)


def build_summary(query: TableQuery) -> TableData:
    """Return the one row for the query's range."""
    row = build_summary_row(query.rail_rows, query.total_j, query.span.length_s, query.battery)
    return TableData([row], _describe_battery(row, query.battery))


def build_summary_row(
    rail_rows: list[Row], total_j: float | None, duration_s: float, battery: Battery
) -> Row:
    """Return the summary of `rail_rows`, which are the rows of the table `rails` for one range."""
    row: Row = {"duration_s": duration_s, "energy_j": total_j}
    outer_rows = select_outermost_rows(rail_rows)
    if not outer_rows:
        return row

    largest = max(outer_rows, key=lambda rail: rail.get("energy_j") or 0)
    means_w = [rail.get("mean_power_w") for rail in outer_rows]
    mean_w = None if None in means_w else sum(filter(None, means_w), 0.0)
    life_s = None
    if battery.energy_j and mean_w and mean_w > 0:
        life_s = battery.energy_j / mean_w
    elif battery.charge_c and len(outer_rows) == 1 and (largest.get("mean_current_a") or 0) > 0:
        life_s = battery.charge_c / largest["mean_current_a"]
    return row | {
        "mean_power_w": mean_w,
        "rail": largest["rail"],
        "charge_c": largest.get("charge_c"),
        "peak_power_w": largest.get("peak_power_w"),
        "battery_life_s": life_s,
        "coverage": min(rail["coverage"] or 0 for rail in outer_rows),
        "flags": format_flags(flag for rail in outer_rows for flag in parse_flags(rail["flags"])),
    }


def _describe_battery(row: Row, battery: Battery) -> list[str]:
    """Return the note for a battery that is rated by its charge alone."""
    if battery.energy_j or not battery.charge_c:
        return []
    if row.get("battery_life_s"):
        return [f"Battery life assumes that rail '{row['rail']}' carries the battery's own current."]
    return ["Battery life needs the battery's voltage too, as in 3000 mAh 3.7 V."]


TABLE = TableDefinition(
    name="summary",
    title="Summary",
    columns=COLUMNS,
    build=build_summary,
    order=80,
    export=DefaultExport(order=10, keep_empty=True),
)
