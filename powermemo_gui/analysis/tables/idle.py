"""The table `idle`: each CPU's residency in each idle state."""

import numpy as np

from powermemo_gui.analysis.activity.power_states import UNKNOWN_IDLE_STATE
from powermemo_gui.analysis.tables.common_columns import SOURCE
from powermemo_gui.analysis.tables.definition import DefaultExport, TableDefinition
from powermemo_gui.analysis.tables.notes import describe_power_states
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.core.arrays import sum_by_group
from powermemo_gui.core.table import FRACTION, Column

COLUMNS = (
    Column("cpu", "CPU", int),
    Column("state", "Idle state", str),
    Column("entries", "Entries", int),
    Column("time_s", "Time", unit="s"),
    Column("part", "Part", unit=FRACTION, meaning="Of the time for which this CPU's state is known"),
    Column("known", "Known", unit=FRACTION, meaning="The part of the range for which that is"),
    SOURCE,
)


def build_idle(query: TableQuery) -> TableData:
    """Return a row for each CPU and state that it was in during the range."""
    span = query.span
    states = query.context.power_states
    state_names = ["[awake]", *states.labels]
    rows: list[Row] = []
    for cpu, track in states.idle.items():
        edges_s, values = track.get_entries_between(span.start_s, span.end_s)
        # Bin 0 is the unknown state, and is dropped. The others follow `state_names`.
        bins = values - UNKNOWN_IDLE_STATE
        times_s = sum_by_group(bins, np.diff(edges_s.clip(span.start_s, span.end_s)), 2)[1:]
        is_entered_in_range = (edges_s[:-1] >= span.start_s) & (edges_s[:-1] < span.end_s)
        entry_counts = np.bincount(bins[is_entered_in_range], minlength=len(times_s) + 1)[1:]
        (known_fraction,) = span.compute_coverage(times_s.sum(keepdims=True), np.diff(span.cuts_s))
        rows += [
            {
                "cpu": cpu,
                "state": state_names[state],
                "entries": int(entry_counts[state]),
                "time_s": float(times_s[state]),
                "part": float(times_s[state] / times_s.sum()),
                "known": float(known_fraction),
            }
            for state in np.flatnonzero(times_s > 0).tolist()
        ]
    return TableData(rows, list(describe_power_states(states)))


TABLE = TableDefinition(
    name="idle",
    title="Idle",
    columns=COLUMNS,
    build=build_idle,
    order=100,
    export=DefaultExport(order=80),
)
