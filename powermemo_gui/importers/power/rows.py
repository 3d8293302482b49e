"""Reading a power file's rows into a spool: their times, and the rails' columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.column_names import find_columns_by_words
from powermemo_gui.importers.power import columns as power_columns
from powermemo_gui.importers.power.file import PowerFile, SampleTiming
from powermemo_gui.importers.power.spool import Spool
from powermemo_gui.importers.request import ImportRequest
from powermemo_gui.tabular.reader import ColumnSelection, TextTable
from powermemo_gui.tabular.values import has_dates, parse_numbers, parse_times

_BATTERY_STATES = {"discharging", "charging", "full", "not charging", "unknown"}
_DAY_S = 86_400


class PowerRowReader:
    """Reads the `columns` (indexes) of a power file. Each one's name in the spool is its index as text.

    If `timing` is set, the file's timestamps are not read.
    """

    def __init__(self, file: PowerFile, columns: Sequence[int], request: ImportRequest) -> None:
        self._file = file
        head = file.head
        self.notes = list[str]()
        if not len(head.cells):
            raise InputError(f"{head.name} has a header but no samples.")
        self._time_column, self.timing = _select_timing(file, columns[0], request)
        self.columns = list(dict.fromkeys(columns))
        self.nonempty_columns = set[int]()
        self.origin_ns = self.timing.origin_ns if self.timing else 0
        self.time_factor: float | None = None
        if self.timing and not request.rate_hz:
            self.notes += filter(None, [file.layout.remark])
        if request.rate_hz and (unused := power_columns.find_time_columns(head)):
            rate = format_si(request.rate_hz, "S/s")
            self.notes.append(f"The given rate, {rate}, was used in place of {head.format_headings(unused)}.")
        self._battery_state_columns = find_columns_by_words(head.headings, {"status", "state"})
        self._battery_state_columns = [
            index for index in self._battery_state_columns if _are_battery_states(head.get_column(index))
        ][:1]
        self._fraction_columns = [
            index
            for index in find_columns_by_words(head.headings, {"fractional"})
            if "seconds" in head.headings[index].text.lower()
        ]
        self._first_batch_values: dict[int, Floats] = {}
        self._last_s = 0.0
        self._direction = 0
        self._has_origin = False

    def read(self, spool: Spool, progress: Progress, head_only: bool = False) -> None:
        """Append all rows, or only the head's, to `spool`. Raises InputError if a value or the time order is
        invalid.
        """
        head = self._file.head
        spool.step_s = 1 / self.timing.rate_hz if self.timing else 0.0
        for table in [head] if head_only else self._file.batches(self._select_columns(), progress):
            if table.is_truncated:
                self.notes.append("The last line is cut short, and was left out.")
            if len(table.cells) > table.lead_row_count:
                time_s = None if self.timing else self._parse_time_s(table)
                spool.append_rows(
                    {str(index): values for index, values in self._parse_values(table).items()}, time_s
                )
        spool.is_reversed = self._direction < 0
        if spool.is_reversed:
            self.origin_ns += round(self._last_s * 1e9)
        if not (self.timing or self._direction):
            raise InputError(
                f"{head.name} needs samples at two different times at least. Otherwise give their rate "
                "with --rate."
            )

    def _select_columns(self) -> ColumnSelection:
        head = self._file.head
        file = self._file
        texts = [
            *self._battery_state_columns,
            *(file.unit_columns[index] for index in self.columns if index in file.unit_columns),
        ]
        index = self._time_column
        if index is None:
            return ColumnSelection(self.columns, (), texts)
        if has_dates(head, index):
            return ColumnSelection(self.columns, (), [*texts, index])
        return ColumnSelection(
            list(dict.fromkeys([*self.columns, index, *self._fraction_columns])), [index], texts
        )

    def _parse_values(self, table: TextTable) -> dict[int, Floats]:
        for column_index in (self._file.unit_columns.get(signal_index) for signal_index in self.columns):
            if column_index is not None and len(
                changed_rows := table.get_column(column_index)
                .ne(table.get_column(column_index)[0])
                .arg_true()
            ):
                raise table.make_error(
                    changed_rows[0],
                    f"the unit changes to '{table.get_column(column_index)[changed_rows[0]]}'. "
                    "Split the file "
                    "there.",
                )
        values = {index: parse_numbers(table, index) for index in self.columns}
        self._first_batch_values = self._first_batch_values or values
        for index, column in values.items():
            if not np.allclose(
                column[: table.lead_row_count],
                self._first_batch_values[index][: table.lead_row_count],
                1e-9,
                0,
                equal_nan=True,
            ):
                raise table.make_error(
                    table.lead_row_count,
                    "points and commas are not used as at the start. Save it with decimal points only.",
                )
        values = {index: column[table.lead_row_count :] for index, column in values.items()}
        for column_index in self._battery_state_columns:
            states = table.get_column(column_index).str.to_lowercase()
            charging = states.ne_missing("discharging").to_numpy()[table.lead_row_count :]
            if charging.any():
                self.notes.append(
                    "The battery was not discharging for part of the time, which counts as a gap."
                )
                values = {index: np.where(charging, np.nan, column) for index, column in values.items()}
        self.nonempty_columns |= {
            index
            for index, column in values.items()
            if index not in self.nonempty_columns and not np.isnan(column).all()
        }
        return values

    def _parse_time_s(self, table: TextTable) -> Floats:
        assert self._time_column is not None
        stated_factor = self._file.head.headings[self._time_column].factor
        timestamps = parse_times(table, self._time_column, self.time_factor or stated_factor)
        if not timestamps:
            raise power_columns.make_missing_unit_error(self._file.head, self._time_column)
        time_s = timestamps.offset_s
        origin_ns = timestamps.origin_ns
        self.time_factor = timestamps.factor
        for index in self._fraction_columns[:1] if self._fraction_columns and not (time_s % 1).any() else ():
            fraction_s = np.nan_to_num(parse_numbers(table, index))
            time_s = time_s + (fraction_s - fraction_s[0])
            origin_ns += round(fraction_s[0] * 1e9)
        time_s = time_s[table.lead_row_count :]
        if not self._has_origin:
            self.origin_ns = origin_ns
        if timestamps.of_day:  # the batches before this one may have passed midnights
            time_s = time_s + _DAY_S * round((self._last_s - time_s[0]) / _DAY_S)
        if self._direction <= 0 or time_s[0] < self._last_s or (time_s[1:] < time_s[:-1]).any():
            self._check_order(table, time_s)
        self._last_s = float(time_s[-1])
        self._has_origin = True
        return time_s

    def _check_order(self, table: TextTable, time_s: Floats) -> None:
        steps_s = np.diff(time_s, prepend=self._last_s)
        if not self._direction and steps_s.any():  # some loggers put the newest first
            self._direction = -1 if steps_s.max() <= 0 else 1
        backward_rows = np.flatnonzero(steps_s > 0 if self._direction < 0 else steps_s < 0)
        if len(backward_rows):
            raise table.make_error(
                table.lead_row_count + backward_rows[0],
                f"time goes back by {abs(steps_s[backward_rows[0]]):g} s. Split the file there if it holds "
                "two recordings, or sort it.",
            )


def _select_timing(
    file: PowerFile, column: int, request: ImportRequest
) -> tuple[int | None, SampleTiming | None]:
    """Return (time column index, None), or (None, timing) if the times come from a sample rate."""
    if request.rate_hz:
        return None, SampleTiming(request.rate_hz)
    texts = [heading.text.lower() for heading in file.head.headings]
    usable = [
        index for index in power_columns.find_time_columns(file.head) if file.head.get_column(index).count()
    ]
    preferred = [index for name in file.layout.times for index in usable if texts[index] == name.lower()]
    if not request.time_column and preferred and len({texts[index] for index in preferred}) == len(preferred):
        return preferred[0], None
    if not (request.time_column or usable) and column in file.timings:
        return None, file.timings[column]
    return power_columns.find_time_column(file.head, request.time_column), None


def _are_battery_states(column: pl.Series) -> bool:
    states = set(column.cast(pl.String).str.to_lowercase().drop_nulls().unique())
    return bool(states) and states <= _BATTERY_STATES
