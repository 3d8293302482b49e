"""The columns that the counters' tables share."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.analysis.counters.readings import EventCounts
from powermemo_gui.analysis.counters.totals import compute_min_coverage
from powermemo_gui.analysis.tables.query import ColumnValues, Row
from powermemo_gui.analysis.waveform.rails import integrate_outer_rails
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.table import FRACTION, Column
from powermemo_gui.core.time_range import TimeRange

COUNTED = Column(
    "counted", "Counted", unit=FRACTION, meaning="The part of the time for which its rarest event was counted"
)
PID = Column("pid", "PID", int)
NAME = Column("name", "Name", str)
CPU = Column("cpu", "CPU", int)
ALL_ROW_NAME = "[all]"
# If counting was paused for more of the time, formulas get no energy or power.
_MIN_UNPAUSED_FRACTION = 0.995


def transpose_rows(columns: Iterable[Column], rows: Sequence[Row]) -> list[ColumnValues]:
    """Return `rows` column by column. A number that is missing or NaN becomes an empty cell."""
    transposed: list[ColumnValues] = []
    for column in columns:
        values = [row.get(column.name) for row in rows]
        transposed.append((column, values if column.is_text else np.array(values, float)))
    return transposed


def measure_rails(analysis: IntervalAnalysis, span: TimeRange) -> dict[str, Floats]:
    """Return the outermost rails' `energy_j` and `power_w` in `span`, as arrays of one element."""
    energy_j, power_w, _ = integrate_outer_rails(analysis.layers, span.cuts_s, span)
    return {"energy_j": energy_j, "power_w": power_w}


def build_total_columns(
    analysis: IntervalAnalysis,
    counts_by_event: Mapping[str, EventCounts],
    times_s: Mapping[str, Floats],
    measure_rows: Callable[[TimeRange], dict[str, Floats]],
) -> list[ColumnValues]:
    """Return the metrics, counts and coverage of rows that each sum a range. The last row is the total.

    `measure_rows` returns each row's `energy_j` and `power_w`. Formulas get the time and energy in which the
    counts were made, which may be a part of the range.
    """
    counted_span = TimeRange(*np.clip(analysis.readings.get_extent_s(), *analysis.span.cuts_s).tolist())
    counted_s = max((time_s[-1] for time_s in times_s.values()), default=0)
    power = measure_rows(counted_span if counted_span.length_s else analysis.span)
    if not counted_s > _MIN_UNPAUSED_FRACTION * counted_span.length_s:
        power = {name: np.full_like(values, np.nan) for name, values in power.items()}
    row_count = len(power["energy_j"])
    counts = {event: event_counts.count for event, event_counts in counts_by_event.items()}
    scalars = analysis.compute_gauge_means() | {"duration_s": np.array([counted_s])}
    variables = {name: value.repeat(row_count) for name, value in scalars.items()} | power
    return [
        *analysis.metrics.compute_metrics(counts, times_s, variables),
        *((column, counts[event]) for event, column in analysis.metrics.event_columns.items()),
        (COUNTED, compute_min_coverage(counts_by_event.values(), row_count)),
    ]
