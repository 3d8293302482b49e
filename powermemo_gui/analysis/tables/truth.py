"""The table `truth`: the virtual bench's own accounting, for checking the attribution."""

from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.tables.common_columns import SOURCE
from powermemo_gui.analysis.tables.definition import LAST, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.core.table import Column

COLUMNS = (
    Column("pid", "PID", int),
    Column("name", "Name", str),
    Column("cpu_time_s", "CPU time", unit="s"),
    Column("cpu_energy_j", "True CPU energy", unit="J", meaning="Its own power, plus 1/n of the idle level"),
    Column("above_idle_j", "True above idle", unit="J"),
    Column(
        "wifi_energy_j", "True Wi-Fi energy", unit="J", meaning="Its frames, and the radio's staying awake"
    ),
    Column("wifi_above_quiet_j", "True above quiet", unit="J"),
    SOURCE,
)
_NOTE = "The simulator's own bookkeeping for the whole run. No real bench can give this table."


def build_truth(query: TableQuery) -> TableData:
    """Return the simulator's rows for the whole run, whatever the query's range."""
    return TableData(_get_truth_rows(query.context), [_NOTE], whole_run_source="simulated")


def _get_truth_rows(context: AnalysisContext) -> list[Row]:
    return context.file.details.facts.get("target", {}).get("truth", [])


TABLE = TableDefinition(
    name="truth",
    title="Truth",
    columns=COLUMNS,
    build=build_truth,
    order=LAST - 1,
    applies_to=lambda context: bool(_get_truth_rows(context)),
    tab=ResultsTab(order=120),
)
