"""The one reader of delimited tables and workbooks, as people and instruments save them."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.prefetch import map_parallel
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.text import normalize_newlines, read_batches
from powermemo_gui.tabular import workbook
from powermemo_gui.tabular.dialect import SPACES, IsHeader, TableDialect, detect_dialect, find_cell_with_unit
from powermemo_gui.tabular.headings import ColumnHeading
from powermemo_gui.tabular.numeric_parser import POWERS_OF_TEN, parse_rows

logger = logging.getLogger(__name__)


MAX_TABLE_BYTES = 200_000_000_000
_MAX_IN_MEMORY_BYTES = 500_000_000
_HEADER_SEARCH_LINES = 200
_LEAD_ROWS = 100
_MIN_FIXED_DECIMAL_ROWS = 8
_LINE = "line"


class ColumnSelection(NamedTuple):
    """Column indexes to read as numbers or as text.

    `timestamps` are timestamp columns, also listed in `numbers`. An integer origin may be subtracted from
    them.
    """

    numbers: Sequence[int] = ()
    timestamps: Sequence[int] = ()
    texts: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class TextTable:
    """Column n of `cells` is named str(n). It is text, with null where empty, unless it was read as numbers.

    In a batch, `lead` rows from the file's start come first, so that all batches are understood alike.
    """

    name: str
    headings: tuple[ColumnHeading, ...]
    cells: pl.DataFrame
    separator: str = ","
    lead_row_count: int = 0
    is_truncated: bool = False
    first_line: int = 1

    def get_column(self, index: int) -> pl.Series:
        """Return the cells of the column `index`."""
        return self.cells[str(index)]

    def get_line_number(self, row: int) -> int:
        """Return the 1-based line number of `row` in the file."""
        return int(self.cells[_LINE][int(row)]) if _LINE in self.cells else self.first_line + int(row)

    def make_error(self, row: int, problem: str) -> InputError:
        """Return an InputError that reports `problem` at the line of `row`."""
        return InputError(f"{self.name}, line {self.get_line_number(row)}: {problem}")

    def format_headings(self, indexes: Sequence[int] | None = None) -> str:
        """Return the quoted headings of `indexes` (default: all), for a message."""
        selected = range(len(self.headings)) if indexes is None else indexes
        return ", ".join(f"'{self.headings[index].text[:60]}'" for index in selected[:40])


class TableFile:
    """A table file that is read in batches. `head` holds its first rows.

    `find` detects the dialect from the first lines. Raises InputError, naming the `expected` columns, if it
    detects none.
    """

    def __init__(
        self,
        path: Path,
        find: Callable[[list[str]], TableDialect | None],
        expected: str,
        sheet: str | None = None,
        limit_bytes: int = MAX_TABLE_BYTES,
    ) -> None:
        self._path = path
        self._limit_bytes = limit_bytes
        self._sheet = b""
        if path.suffix.lower() in workbook.SUFFIXES:
            self._sheet = _select_sheet(path, sheet, find)
        with closing(self._read_chunks(ignore_progress)) as texts:
            text = _decode_text(next(texts, b""))
        lines = text.split("\n")
        dialect = find(lines[:_HEADER_SEARCH_LINES])
        if not dialect:
            cell = find_cell_with_unit(lines[:_HEADER_SEARCH_LINES])
            if cell:
                raise InputError(f"{path.name} has cells such as '{cell}'. Save it with units in the header.")
            raise InputError(f"{path.name} has no header row with values under it. It needs {expected}.")
        logger.debug(
            "%s: separator %r, %d columns, data from line %d",
            path.name,
            dialect.separator,
            len(dialect.headings),
            dialect.first_data_line + 1,
        )
        self.dialect = dialect
        self._column_names = [str(index) for index in range(len(dialect.headings) + 1)]
        self.head = self._parse_text_batch(lines[dialect.first_data_line :], dialect.first_data_line, [])
        self._head_line_count = len(lines) - 1
        self._lead_lines = [
            lines[self.head.get_line_number(row) - 1] for row in range(min(len(self.head.cells), _LEAD_ROWS))
        ]

    def read_batches(
        self, selection: ColumnSelection, progress: Progress = ignore_progress
    ) -> Iterator[TextTable]:
        """Yield all rows in batches that have at least the `selection` columns."""
        yield self.head
        lines_read = self._head_line_count
        lead = len(self._lead_lines)
        with closing(self._read_chunks(progress)) as texts:
            next(texts)
            for data, values in map_parallel(
                lambda data: (data, self._parse_numeric_batch(data, selection)), texts
            ):
                if values is None:
                    lines = _decode_text(data).split("\n")
                    table = self._parse_text_batch(lines, lines_read, self._lead_lines)
                    lines_read += len(lines) - 1
                else:
                    cells = pl.DataFrame(dict(zip(map(str, selection.numbers), values, strict=True)))
                    table = replace(
                        self.head, cells=cells, lead_row_count=lead, first_line=lines_read + 1 - lead
                    )
                    lines_read += len(cells) - lead
                yield table

    def _read_chunks(self, progress: Progress) -> Generator[bytes, None, None]:
        yield from [self._sheet] if self._sheet else read_batches(self._path, self._limit_bytes, progress)

    def _parse_numeric_batch(self, data: bytes, selection: ColumnSelection) -> Floats | None:
        """The fast path: parse a batch in which every line is a complete row of numbers, or return None."""
        dialect = self.dialect
        if (
            selection.texts
            or not selection.numbers
            or dialect.edits
            or not data.endswith(b"\n")
            or not self._lead_lines
        ):
            return None
        slots = np.full(len(dialect.headings), -1)
        slots[list(selection.numbers)] = np.arange(len(selection.numbers))
        origins = np.zeros(len(dialect.headings), np.int64)
        for index in selection.timestamps:
            integer_part = re.match(r"\d{1,18}\d?(?![\d.,]*[eE])", self.head.get_column(index)[0] or "")
            if integer_part and int(integer_part[0]) < 2**62:
                origins[index] = int(integer_part[0])
        lead_text = np.frombuffer("".join(f"{line}\n" for line in self._lead_lines).encode(), np.uint8)
        text = np.frombuffer(data, np.uint8)
        decimal_mark = "," if dialect.separator != "," and "," in "".join(self._lead_lines) else "."
        values = np.empty(
            (len(selection.numbers), len(self._lead_lines) + np.count_nonzero(text == ord("\n")))
        )
        parse = parse_rows.select_implementation(math.inf)
        options = (ord(dialect.separator), ord(decimal_mark), slots, origins, POWERS_OF_TEN)
        if (
            parse(lead_text, *options, values, 0) > 0
            and parse(text, *options, values, len(self._lead_lines)) > 0
        ):
            return values
        return None

    def _parse_text_batch(self, lines: list[str], lines_read: int, lead: list[str]) -> TextTable:
        dialect = self.dialect
        names = self._column_names
        name = self._path.name
        text = pl.Series([*lead, *lines], dtype=pl.String)
        text = text.set(text.str.strip_chars().is_in(list(dialect.header)), "")  # a logger was started again
        whitespace_edits = ((r"^\s+|\s+$", ""), (r"[ \t]+", " ")) if dialect.separator == SPACES else ()
        for pattern, replacement in (*dialect.edits, *whitespace_edits):
            text = text.str.replace_all(pattern, replacement)
        try:
            # An empty first row sets the width: one column more, which shows up rows that are too long.
            cells = pl.read_csv(
                f"{dialect.separator * len(dialect.headings)}\n{text.str.join(chr(10)).item()}\n".encode(),
                has_header=False,
                separator=dialect.separator,
                schema=dict.fromkeys(names, pl.String),
                truncate_ragged_lines=True,
                row_index_name=_LINE,
                row_index_offset=lines_read - len(lead),
            )
        except pl.exceptions.PolarsError:
            raise InputError(f"{name} has a quotation mark that is not closed. Remove or close it.") from None
        stripped = pl.col(names).str.strip_chars()
        cells = cells.with_columns(pl.when(stripped != "").then(stripped))
        has_number = pl.any_horizontal(
            pl.col(names[1:]).str.contains(r"^[-+.,\d]+([eE][-+]?\d+)?$")
        ).fill_null(False)
        first_cell = pl.col("0").fill_null("")
        is_heading = (
            first_cell.str.strip_chars_start("# ").str.to_lowercase() == dialect.headings[0].text.lower()
        )
        cells = cells.filter(
            pl.any_horizontal(pl.col(names).is_not_null()),
            has_number | is_heading | ~first_cell.str.starts_with("#"),
        )
        if dialect.headings[0].text and len(repeated_headers := cells.filter(is_heading & ~has_number)):
            raise InputError(
                f"{name}, line {repeated_headers[_LINE][0]}: a second header differs from the first. Split "
                "the file there."
            )
        is_truncated = bool(lines and lines[-1].strip()) and _is_last_row_truncated(cells, names[:-1])
        table = TextTable(
            name,
            dialect.headings,
            cells[:-1] if is_truncated else cells,
            dialect.separator,
            len(lead),
            is_truncated,
        )
        too_long = table.cells[names[-1]].is_not_null().arg_true()
        if len(too_long):
            raise table.make_error(
                too_long[0],
                f"there are more cells than the header's {len(dialect.headings)}. If the separator is also "
                "the decimal mark, or part of a name, save the file again with semicolons between cells.",
            )
        return table


def read_table(path: Path, is_header: IsHeader, expected: str) -> TextTable:
    """Return all rows under the first line that `is_header` accepts.

    Raises InputError as `TableFile` does.
    """
    file = TableFile(
        path, lambda lines: detect_dialect(lines, is_header), expected, None, _MAX_IN_MEMORY_BYTES
    )
    return replace(
        file.head,
        cells=pl.concat(
            batch.cells[batch.lead_row_count :] for batch in file.read_batches(ColumnSelection())
        ),
    )


def _decode_text(data: bytes) -> str:
    return normalize_newlines(data.decode(errors="replace").replace("\0", ""))


def _is_last_row_truncated(cells: pl.DataFrame, names: list[str]) -> bool:
    """Return whether the last row is truncated: it lacks a cell, or digits that all previous rows have."""
    if len(cells) < 3 or not (filled := [name for name in names if cells[-2, name]]):
        return False
    tail = cells[filled[-1]].tail(4 * _MIN_FIXED_DECIMAL_ROWS)
    *before, last = tail.str.extract(r"[.,](.*)", 1).str.len_chars().fill_null(0)
    has_fixed_decimals = len(before) >= _MIN_FIXED_DECIMAL_ROWS and len(set(before)) == 1
    return (
        tail[-1] is None
        or (has_fixed_decimals and last < before[0])
        or (tail[-1][-1] in "+-eE" and tail[-2][-1].isdigit())
    )


def _select_sheet(
    path: Path, sheet_name: str | None, find: Callable[[list[str]], TableDialect | None]
) -> bytes:
    tables_by_sheet = {
        name: data
        for name, data in workbook.read_sheets(path)
        if find(_decode_text(data[: 1 << 20]).split("\n")[:_HEADER_SEARCH_LINES])
    }
    matching = [
        data for name, data in tables_by_sheet.items() if name.casefold() == (sheet_name or name).casefold()
    ]
    if tables_by_sheet and len(matching) != 1:
        problem = (
            f"has no table on a sheet '{sheet_name}'" if sheet_name else "has several sheets with a table"
        )
        raise InputError(
            f"{path.name} {problem}. Choose one with --sheet, or save it by itself: "
            f"{', '.join(tables_by_sheet)}."
        )
    return matching[0] if tables_by_sheet else b"\n"
