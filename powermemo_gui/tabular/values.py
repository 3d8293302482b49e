"""Conversion of a table's text cells to numbers and times. Ambiguous values are rejected."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.tabular import dates
from powermemo_gui.tabular.reader import TextTable

_MISSING_VALUE_WORDS = ["nan", "na", "n/a", "#n/a", "null", "none", "-", "--"]
_DIGITS = 15
_YEAR_2001_S = 978e6
_YEAR_2100_S = 4102e6
_OVERLOAD = 9.9e37  # what SCPI instruments write for a reading out of range


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """Seconds after `origin_ns`, which is the first row's time. Epoch times keep every digit this way.

    Numbers had a unit of `factor` seconds. Times `of_day` had no date.
    """

    origin_ns: int
    offset_s: Floats
    factor: float | None = None
    of_day: bool = False


def parse_numbers(table: TextTable, index: int) -> Floats:
    """Return a column's values, with NaN for an empty cell or an overload.

    Raises InputError for other text.
    """
    _check_digit_grouping(table, index)
    column = table.get_column(index)
    values = column if column.dtype in (pl.Float32, pl.Float64) else column.cast(pl.Float64, strict=False)
    if values.null_count() > table.get_column(index).null_count():
        text = _normalize_number_text(table, index)
        values = text.cast(pl.Float64, strict=False)
        _reject_invalid_cells(table, index, values.is_null() & text.is_not_null(), "a number")
    array = values.to_numpy()
    is_in_range = array.min(initial=0) > -_OVERLOAD and array.max(initial=0) < _OVERLOAD
    return array if is_in_range else np.where(np.abs(array) < _OVERLOAD, array, np.nan)


def has_dates(table: TextTable, index: int) -> bool:
    """Return whether the column's first value is a date with a time, or a time of day."""
    return _first_cell_matches(table, index, dates.DATE_TIME_PATTERN)


def has_dates_without_time(table: TextTable, index: int) -> bool:
    """Return whether the column's first value is a date without a time."""
    return _first_cell_matches(table, index, f"^{dates.DATE_PATTERN}$")


def parse_times(table: TextTable, index: int, seconds_per_unit: float | None) -> TimeColumn | None:
    """Parse a column of numbers or dates as times. Raises InputError if a cell is invalid or ambiguous.

    Returns None if the column needs a unit and none is given or evident.
    """
    column = table.get_column(index)
    if column.has_nulls():
        _reject_invalid_cells(table, index, column.is_null(), "a time")
    if has_dates(table, index):
        return _parse_dates(table, index)
    first, offsets = (_compute_text_offsets if column.dtype == pl.String else _compute_numeric_offsets)(
        table, index
    )
    if (
        first > _YEAR_2001_S
        and _first_cell_matches(table, index, r"^\d[.,]\d{0,5}[eE]")
        and not np.diff(offsets).all()
    ):
        raise table.make_error(
            0,
            f"times such as {column[0]} have lost their digits, as when a spreadsheet saves them. "
            "Import the original file, or give the sample rate with --rate.",
        )
    factor = seconds_per_unit or _detect_epoch_unit(float(first), offsets)
    if not factor:
        return None
    origin_ns = int((first * Decimal(f"{factor:g}")).scaleb(9).to_integral_value())
    if max(abs(origin_ns), abs(offsets[-1]) * factor * 1e9) > 2**62:
        raise table.make_error(
            0, f"times such as {column[-1]} are centuries from zero. Check the column's unit."
        )
    if factor > 1:
        offsets = offsets * factor
    elif factor != 1:
        offsets = offsets / round(1 / factor)  # dividing by 1000 is exact where multiplying by 0.001 is not
    return TimeColumn(origin_ns, offsets, factor)


def _compute_text_offsets(table: TextTable, index: int) -> tuple[Decimal, Floats]:
    """Return the first number exactly, and each number's offset from it."""
    _check_digit_grouping(table, index)
    exact = table.get_column(index).cast(pl.Decimal(38, _DIGITS), strict=False)
    if exact.null_count():
        exact = _normalize_number_text(table, index).cast(pl.Decimal(38, _DIGITS), strict=False)
    _reject_invalid_cells(
        table, index, exact.is_null(), "a number, or a date and time such as 2026-03-14 09:30:00"
    )
    return exact[0], (exact - exact.head(1)).cast(pl.Float64).to_numpy()


def _compute_numeric_offsets(table: TextTable, index: int) -> tuple[Decimal, Floats]:
    array = table.get_column(index).to_numpy()
    array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)
    if not (array.min() > -(2.0**63) and array.max() < 2.0**63):
        _reject_invalid_cells(table, index, pl.Series(~(np.abs(array) < 2.0**63)), "a time")
    return Decimal(str(array[0])), (array - array[0]).astype(float, copy=False)


def _detect_epoch_unit(first: float, offsets: Floats) -> float | None:
    """Return the seconds per unit that make `first` an epoch time, or None.

    Only one unit makes such a number a date of this century. An uptime that large takes longer steps.
    """
    for factor in (1.0, 1e-3, 1e-6, 1e-9):
        if _YEAR_2001_S < first * factor < _YEAR_2100_S:
            steps_s = np.abs(np.diff(offsets)) * factor
            return factor if factor <= 1e-6 or not len(steps_s) or np.median(steps_s) <= 90 else None
    return None


def _parse_dates(table: TextTable, index: int) -> TimeColumn:
    text = _join_date_column(table, index)
    candidates = sorted(dates.parse_datetime_candidates(text), key=pl.Series.null_count)
    _reject_invalid_cells(table, index, candidates[0].is_null(), "a date and time like the first one")
    first, *others = (time_ns.to_numpy() for time_ns in candidates if not time_ns.null_count())
    if any((time_ns - time_ns[0] != first - first[0]).any() for time_ns in others):
        raise InputError(
            f"{table.name}: dates such as '{table.get_column(index)[0]}' could have the day or the "
            "month first. "
            "Save them with the year first, as in 2026-03-14 09:30:00."
        )
    return TimeColumn(
        int(first[0]), (first - first[0]) / 1e9, None, not re.match(dates.DATE_PATTERN, text[0])
    )


def _join_date_column(table: TextTable, index: int) -> pl.Series:
    """Times of day, joined to the dates of another column if there is one."""
    date_columns = [
        candidate for candidate in range(len(table.headings)) if has_dates_without_time(table, candidate)
    ]
    if len(date_columns) == 1 and _first_cell_matches(table, index, f"^{dates.TIME_OF_DAY_PATTERN}"):
        return table.get_column(date_columns[0]) + " " + table.get_column(index)
    return table.get_column(index)


def _first_cell_matches(table: TextTable, index: int, pattern: str) -> bool:
    column = table.cells.get_column(str(index), default=None)
    return (
        column is not None
        and column.dtype == pl.String
        and column.drop_nulls().head(1).str.contains(pattern).any()
    )


def _normalize_number_text(table: TextTable, index: int) -> pl.Series:
    """The column with a point as decimal mark, no digit grouping, and null for the words that mean empty."""
    text = table.get_column(index)
    text = text.set(text.str.to_lowercase().is_in(_MISSING_VALUE_WORDS).fill_null(False), None)
    text = text.str.replace_all(r"(\d)[ \u00a0\u202f'](\d{3})", "$1$2").str.replace("−", "-")
    with_comma = text.filter(text.str.contains(",", literal=True))
    grouped = with_comma.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$").all()
    if grouped and (text.str.contains(r"\.|,.*,").any() or not len(with_comma)):
        return text.str.replace_all(",", "")
    if grouped and table.separator != ";" and not _has_decimal_commas(table):
        raise InputError(
            f"{table.name}: '{with_comma[0]}' in column '{table.headings[index].text}' could be a fraction "
            "or thousands. Save the file with a point as the decimal mark and no digit grouping."
        )
    if text.str.contains(r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?$").all():
        text = text.str.replace_all(".", "", literal=True)
    return text.str.replace(",", ".")


def _check_digit_grouping(table: TextTable, index: int) -> None:
    """Raise InputError if the column's points could be digit grouping.

    Beside decimal commas, `1.500` may be fifteen hundred.
    """
    column = table.get_column(index)
    if table.separator == "," or column.dtype != pl.String:
        return
    with_point = column.filter(column.str.contains(".", literal=True))
    if (
        len(with_point)
        and with_point.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").all()
        and _has_decimal_commas(table)
    ):
        raise InputError(
            f"{table.name}: '{with_point[0]}' in column '{table.headings[index].text}' could be a fraction "
            "or thousands. Save the file with no digit grouping."
        )


def _has_decimal_commas(table: TextTable) -> bool:
    unambiguous_pattern = r"^[-+]?(0,\d+|\d+,(\d\d?|\d{4,})|\d{4,},\d+)$"
    return any(
        column.str.contains(unambiguous_pattern).any() for column in table.cells.select(pl.col(pl.String))
    )


def _reject_invalid_cells(table: TextTable, index: int, is_invalid: pl.Series, expected: str) -> None:
    if is_invalid.any() and len(rows := is_invalid.arg_true()):
        cell = table.get_column(index)[rows[0]]
        actual = "is empty" if cell is None else f"holds '{str(cell)[:40]}'"
        advice = "Correct or remove that line."
        if len(rows) > len(is_invalid) / 2:
            advice = "Most lines are like it: save the column in that form, with any unit in the header."
        raise table.make_error(rows[0], f"'{table.headings[index].text}' {actual}, not {expected}. {advice}")
