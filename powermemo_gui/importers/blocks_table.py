"""A table of code blocks: name, start and end."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from powermemo_gui.core.arrays import Array, Ints
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.records import INTERVAL
from powermemo_gui.importers.column_names import find_columns_by_words
from powermemo_gui.tabular.headings import ColumnHeading
from powermemo_gui.tabular.reader import TextTable, read_table
from powermemo_gui.tabular.values import parse_times

_START_WORDS = {"start", "begin", "from", "started"}
_END_WORDS = {"end", "stop", "to", "finish", "ended"}
_NAME_WORDS = {"name", "block", "label", "phase", "benchmark", "function", "region"}
# Any other word in a time's heading may be a unit that is not known, such as "millis" or "ticks".
_UNITLESS_WORDS = _START_WORDS | _END_WORDS | _NAME_WORDS | {"t", "time", "timestamp", "ts", "at"}


def is_blocks_header(headings: Sequence[ColumnHeading]) -> bool:
    """Return whether `headings` has a start column, an end column and at least one more."""
    return len(headings) > 2 and bool(
        find_columns_by_words(headings, _START_WORDS) and find_columns_by_words(headings, _END_WORDS)
    )


def read_blocks(path: Path, first_name_index: int, default_to_seconds: bool) -> tuple[Array, list[str]]:
    """Return a blocks table's intervals and their names, which are indexed from `first_name_index`.

    Times without a unit are epoch times if their magnitude shows it, and otherwise seconds if
    `default_to_seconds`. Raises InputError if a column is missing or ambiguous, or a row is invalid.
    """
    table = read_table(path, is_blocks_header, "the columns name, start and end")
    start_columns = find_columns_by_words(table.headings, _START_WORDS)
    end_columns = find_columns_by_words(table.headings, _END_WORDS)
    other_columns = [
        index
        for index in range(len(table.headings))
        if index not in start_columns + end_columns and table.headings[index].text
    ]
    name_columns = [index for index in other_columns if table.headings[index].words == ("name",)]
    name_columns = (
        name_columns
        or [index for index in find_columns_by_words(table.headings, _NAME_WORDS) if index in other_columns]
        or other_columns
    )
    if not len(start_columns) == len(end_columns) == len(name_columns) == 1:
        raise InputError(
            f"{path.name} has the columns {table.format_headings()}. It needs exactly one each of "
            "name, start and end."
        )
    unnamed_rows = table.get_column(name_columns[0]).is_null().arg_true()
    if len(unnamed_rows):
        raise table.make_error(unnamed_rows[0], "the block has no name. Give it one.")
    names = table.get_column(name_columns[0]).unique(maintain_order=True).to_list()
    index_by_name = {name: first_name_index + offset for offset, name in enumerate(names)}
    default_to_seconds &= {
        table.headings[start_columns[0]].factor,
        table.headings[end_columns[0]].factor,
    } <= {None, 1}
    intervals = np.empty(len(table.cells), INTERVAL)
    intervals["name"] = [index_by_name[name] for name in table.get_column(name_columns[0])]
    intervals["start_ns"] = _parse_time_ns(table, start_columns[0], default_to_seconds)
    intervals["end_ns"] = _parse_time_ns(table, end_columns[0], default_to_seconds)
    reversed_rows = np.flatnonzero(intervals["end_ns"] < intervals["start_ns"])
    if len(reversed_rows):
        raise table.make_error(reversed_rows[0], "the block ends before it starts. Correct its times.")
    return intervals, names


def _parse_time_ns(table: TextTable, index: int, default_to_seconds: bool) -> Ints:
    heading = table.headings[index]
    timestamps = parse_times(table, index, heading.factor)
    if not timestamps and default_to_seconds and _UNITLESS_WORDS.issuperset(heading.words):
        timestamps = parse_times(table, index, 1.0)
    if timestamps is None or np.abs(timestamps.offset_s).max() > 1e9:
        text = heading.text
        raise InputError(
            f"{table.name} leaves the unit of '{text}' unclear. Put it in the header, as in '{text} (s)'."
        )
    return timestamps.origin_ns + np.rint(timestamps.offset_s * 1e9).astype(np.int64)
