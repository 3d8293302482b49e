"""The table `histogram`: for how long each rail's samples were at each power."""

import math

import numpy as np

from powermemo_gui.analysis.tables.common_columns import SOURCE, CellColumns, convert_to_cells, zip_rows
from powermemo_gui.analysis.tables.definition import DefaultExport, ResultsTab, TableDefinition
from powermemo_gui.analysis.tables.query import Row, TableData, TableQuery
from powermemo_gui.core.arrays import Floats, sum_by_group
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import FRACTION, Column
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.signal import Signal

COLUMNS = (
    Column("rail", "Rail", str),
    Column("low_w", "From", unit="W"),
    Column("high_w", "To", unit="W"),
    Column("time_s", "Time", unit="s"),
    Column("part", "Part", unit=FRACTION, meaning="Of the rail's measured time"),
    Column("energy_j", "Energy", unit="J"),
    SOURCE,
)


def build_histogram(query: TableQuery) -> TableData:
    """Return a row for each rail and bin of power. A rail includes the rails nested in it."""
    rows = []
    for layer in query.layers:
        rows += _build_rail_rows(layer.rail.name, layer.inclusive.signal, query.span, query.progress)
    return TableData(rows)


def compute_bin_edges(low: float, high: float, most: int = 50) -> Floats:
    """Return bin edges that enclose `low` and `high`, about `most` at round steps.

    Over more than two decades the edges are logarithmic instead, ten to a decade.
    """
    if 0 < 100 * low < high:
        return 10 ** (np.arange(math.floor(10 * math.log10(low)), math.floor(10 * math.log10(high)) + 2) / 10)
    min_step = max(high - low, 1e-6 * abs(high)) / most or 1e-6
    decade = 10.0 ** math.floor(math.log10(min_step))
    step = next(decade * factor for factor in (1, 2, 5, 10, 20) if decade * factor >= min_step)
    edges = np.arange(math.floor(low / step), math.floor(high / step) + 2) * step
    return np.round(edges, 2 - round(math.log10(decade)))


def _build_rail_rows(rail_name: str, power: Signal, span: TimeRange, progress: Progress) -> list[Row]:
    extremes = power.compute_statistics(span.cuts_s)
    if np.isnan(extremes.maximum[0]):
        return []
    edges_w = compute_bin_edges(extremes.minimum[0], extremes.maximum[0])
    bin_count = len(edges_w) - 1
    time_s, energy_j = np.zeros((2, bin_count))
    for fraction_done, power_w, hold_s in power.scan_samples(span.start_s, span.end_s):
        progress(f"Reading {rail_name}", fraction_done)
        bins = edges_w[1:-1].searchsorted(power_w, "right")
        time_s += sum_by_group(bins, hold_s, bin_count)
        energy_j += sum_by_group(bins, hold_s * power_w, bin_count)
    columns: CellColumns = {
        "rail": [rail_name] * bin_count,
        "low_w": convert_to_cells(edges_w[:-1]),
        "high_w": convert_to_cells(edges_w[1:]),
        "time_s": convert_to_cells(time_s),
        "part": convert_to_cells(time_s / time_s.sum()),
        "energy_j": convert_to_cells(energy_j),
    }
    return zip_rows(columns)


TABLE = TableDefinition(
    name="histogram",
    title="Histogram",
    columns=COLUMNS,
    build=build_histogram,
    order=140,
    tab=ResultsTab(order=70),
    export=DefaultExport(order=300, in_workbook=False),
)
