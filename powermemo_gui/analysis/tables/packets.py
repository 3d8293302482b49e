"""The table `packets`: the energy of each Wi-Fi frame."""

import numpy as np

from powermemo_gui.analysis.flags import Flag, format_flag_column
from powermemo_gui.analysis.tables.common_columns import (
    FLAGS,
    SOURCE,
    CellColumns,
    convert_to_cells,
    zip_rows,
)
from powermemo_gui.analysis.tables.definition import ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.notes import describe_wifi
from powermemo_gui.analysis.tables.query import TableData, TableQuery
from powermemo_gui.core.arrays import sum_by_group
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Column

MAX_ROWS = 200_000
COLUMNS = (
    Column("time_s", "Time (s)", meaning="When it went on the air"),
    Column("direction", "Direction", str),
    Column("pid", "PID", int),
    Column("name", "Name", str),
    Column("bytes", "Size", int, "B", meaning="Of the whole frame"),
    Column("rate_bit_s", "Rate", unit="bit/s"),
    Column("tries", "Tries", int),
    Column("signal_dbm", "Signal", unit="dBm"),
    Column("airtime_s", "Airtime", unit="s"),
    Column("energy_j", "Energy", unit="J", meaning="With its tail"),
    Column("tail_j", "Tail", unit="J"),
    FLAGS,
    SOURCE,
)


def build_packets(query: TableQuery) -> TableData:
    """Return the frames that start in the range, with their energy inside it.

    Raises InputError for more than `MAX_ROWS` frames.
    """
    log = query.context.log
    span = query.span
    start, stop = np.searchsorted(query.context.traffic.frames["start_s"], span.cuts_s)
    frames = query.context.traffic.frames[start:stop]
    if len(frames) > MAX_ROWS:
        raise InputError(
            f"This range has {len(frames):,} frames, and a table at most {MAX_ROWS:,}. Choose a shorter one."
        )

    sums = np.zeros((4, len(frames)))
    for rail in query.context.get_wifi_rails(query.rail):
        segments = rail.integrate_segments(span)
        mask = segments.belongs_to_frame & (segments.frame >= start) & (segments.frame < stop)
        amounts = segments.energy_j, segments.tail_j, segments.measured_s, segments.clipped_s
        sums += [sum_by_group(segments.frame[mask] - start, amount[mask], len(frames)) for amount in amounts]
    energy_j, tail_j, measured_s, clipped_s = sums

    tasks = frames["task"].tolist()
    columns: CellColumns = {
        "time_s": convert_to_cells(frames["start_s"]),
        "direction": ["sent" if is_sent else "received" for is_sent in frames["sent"].tolist()],
        "pid": [None if task < 0 else int(log.tid[log.process[task]]) for task in tasks],
        "name": ["[unattributed]" if task < 0 else log.get_task_name(log.process[task]) for task in tasks],
        "bytes": convert_to_cells(frames["bytes"]),
        "rate_bit_s": convert_to_cells(frames["mbit_s"] * 1e6),
        "tries": [tries and int(tries) for tries in convert_to_cells(frames["tries"])],
        "signal_dbm": convert_to_cells(frames["signal_dbm"]),
        "airtime_s": convert_to_cells(frames["end_s"] - frames["start_s"]),
        "energy_j": convert_to_cells(span.mask_unmeasured(energy_j, measured_s)),
        "tail_j": convert_to_cells(span.mask_unmeasured(tail_j, measured_s)),
        "flags": format_flag_column(
            {Flag.CLIPPED: clipped_s > span.epsilon_s, Flag.AIRTIME_ESTIMATED: frames["estimated"]}
        ),
    }
    rows = zip_rows(columns)
    estimated_rows = rows if query.context.is_wifi_estimated(query.rail) else []
    return TableData(rows, list(describe_wifi(query)), estimated_rows)


TABLE = TableDefinition(
    name="packets",
    title="Packets",
    columns=COLUMNS,
    build=build_packets,
    order=160,
    applies_to=lambda context: any(boot.packets for boot in context.file.boots),
    tab=ResultsTab(order=80),
)
