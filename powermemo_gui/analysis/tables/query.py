"""The input and the output of a table's `build` function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.attribution.split import Attribution
from powermemo_gui.analysis.battery import Battery
from powermemo_gui.analysis.context import AnalysisContext
from powermemo_gui.analysis.counters.interval_analysis import CounterOptions, IntervalAnalysis
from powermemo_gui.analysis.waveform.rails import ExclusiveRail
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import Cell, Column
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.runfile.bookmarks import Bookmark

# Cells by column name. A missing or None cell is unknown.
Row = dict[str, Any]
# A column with its value in each row. A NaN or an infinity in an array is unknown.
ColumnValues = tuple[Column, Array | Sequence[Cell]]


@dataclass(frozen=True, kw_only=True)
class TableQuery:
    """The validated arguments of `Run.table`, with the analyses that they select.

    Attributes:
        context: The run file and its cached analyses.
        span: The time range, clipped to the run.
        rail: One rail's name, or None for all rails.
        split: How concurrent threads share a rail: one of `SPLITS`.
        task_filter: The process, thread and block. It is empty unless the table accepts them.
        grouping: One of `GROUPINGS`.
        rail_rows: The rows of the table `rails` for the same `span` and `rail`.
        total_j: The energy of those rails, with nested rails counted once. None if nothing was measured.
    """

    context: AnalysisContext
    span: TimeRange
    rail: str | None
    split: str
    task_filter: TaskFilter
    grouping: str
    battery: Battery
    counter_options: CounterOptions
    bookmarks: Sequence[Bookmark]
    rail_rows: list[Row]
    total_j: float | None
    progress: Progress

    @property
    def layers(self) -> list[ExclusiveRail]:
        """The selected rails that have a power signal, each without the rails nested in it."""
        return self.context.get_layers(self.rail)

    @property
    def attribution(self) -> Attribution:
        """The split of CPU energy among threads and blocks. The first use may take seconds."""
        return self.context.get_attribution(self.rail, self.split, self.progress)

    @cached_property
    def interval_analysis(self) -> IntervalAnalysis:
        """The counters' intervals in `span`, for a table that sets `requires_counters`."""
        return IntervalAnalysis(self.context, self.span, self.rail, self.counter_options)


@dataclass(frozen=True)
class TableData:
    """A table's content, row by row.

    Attributes:
        notes: Caveats of this table. The builder adds those of the run, the range and the rails.
        estimated_rows: The members of `rows` whose energy comes from a fit although the rail was measured.
        whole_run_source: Set for a table that depends on neither the range nor the meter, to its `source`.
            Such a table has no range, no total and no notes but its own.
    """

    rows: list[Row]
    notes: Sequence[str] = ()
    estimated_rows: Sequence[Row] = ()
    whole_run_source: str | None = None


@dataclass(frozen=True)
class ColumnarTableData:
    """A table's content, column by column, for columns that depend on the run. It excludes `source`.

    `source` is that of the power signal, or `estimated` if `is_estimated` and the run is not simulated.
    """

    columns: Sequence[ColumnValues]
    notes: Sequence[str] = ()
    is_estimated: bool = False
