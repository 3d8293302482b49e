"""A recorded signal log: a table of time and signal."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.tabular.headings import ColumnHeading

_TIME_WORDS = {"t", "time", "timestamp", "date", "datetime", "elapsed", "seconds"}
_SIGNAL_WORDS = {"signal", "rssi", "dbm", "level", "rss"}
_SENDER_WORDS = {"ap", "bssid", "ssid", "essid", "mac"}


def _find_columns(headings: Sequence[ColumnHeading], words: set[str]) -> list[int]:
    return [
        column
        for column, heading in enumerate(headings)
        if words & set(heading.words) and "noise" not in heading.words
    ]


def read_signal_log(path: Path) -> tuple[Floats, Floats]:
    """Return each row's duration and signal, which is NaN with no link. Raises InputError or OSError."""
    stat = path.stat()
    return _read_cached(path, stat.st_mtime_ns, stat.st_size)


@lru_cache(maxsize=8)  # the editor asks at every keystroke
def _read_cached(path: Path, *_: int) -> tuple[Floats, Floats]:
    from powermemo_gui.tabular.reader import read_table
    from powermemo_gui.tabular.values import has_dates_without_time, parse_numbers, parse_times

    table = read_table(
        path,
        lambda headings: bool(
            _find_columns(headings, _TIME_WORDS) and _find_columns(headings, _SIGNAL_WORDS)
        ),
        "the columns time and signal",
    )
    time_columns = [
        column
        for column in _find_columns(table.headings, _TIME_WORDS)
        if not has_dates_without_time(table, column)
    ]
    signal_columns = _find_columns(table.headings, _SIGNAL_WORDS)
    if len(signal_columns) != 1 or not time_columns:
        raise InputError(
            f"{path.name} has the columns {table.format_headings()}. It needs a time, and exactly one signal."
        )
    time_heading = table.headings[time_columns[0]]
    stamps = parse_times(table, time_columns[0], time_heading.factor)
    if not stamps and _TIME_WORDS.issuperset(time_heading.words):
        stamps = parse_times(table, time_columns[0], 1.0)
    if not stamps:
        raise InputError(
            f"{path.name} does not give the unit of '{time_heading.text}'. Call it 'time (s)' or 'time (ms)'."
        )
    steps_s = np.diff(stamps.offset_s)
    signal_dbm = parse_numbers(table, signal_columns[0])
    backward = np.flatnonzero(steps_s < 0)
    if len(backward):
        raise table.make_error(backward[0] + 1, "time goes backward. Sort the rows.")
    for column in _find_columns(table.headings, _SENDER_WORDS):
        changes = table.get_column(column).ne_missing(table.get_column(column).shift()).to_numpy()[1:]
        mixed = np.flatnonzero(changes & (steps_s == 0))
        if len(mixed):
            raise table.make_error(mixed[0] + 1, "one time has several access points. Keep the rows of one.")
    positive = np.flatnonzero(signal_dbm > 0)
    if len(positive):
        raise table.make_error(positive[0], "the signal is above 0. Give it in dBm, such as -70.")
    if not steps_s.any():
        raise InputError(f"{path.name} covers no time. It needs at least two rows with different times.")
    # Tools write 0 while they are not associated.
    return np.r_[steps_s, np.median(steps_s[steps_s > 0])], np.where(signal_dbm == 0, np.nan, signal_dbm)
