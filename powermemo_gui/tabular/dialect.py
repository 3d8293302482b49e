"""Where a table's header and rows lie in its text, and what separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from powermemo_gui.core.units import parse_unit
from powermemo_gui.tabular.headings import ColumnHeading, parse_heading

SPACES = " "
MAX_COLUMNS = 2000
_SEPARATORS = ("\t", ";", ",", "|")
_VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/eETZ' ]*")
_DECIMAL_COMMA_ROW = re.compile(r"-?\d+,\d+(,-?\d+,\d+)*")
# For a comma that is both the separator and the decimal mark.
_DECIMAL_COMMA_EDIT = r"(\d+),(\d+)(,|$)", "$1.$2$3"
IsHeader = Callable[[Sequence[ColumnHeading]], bool]


@dataclass(frozen=True)
class TableDialect:
    """Each line of data first gets the `edits`: patterns, and their replacements. `header` is as written."""

    headings: tuple[ColumnHeading, ...]
    separator: str
    first_data_line: int
    edits: tuple[tuple[str, str], ...] = ()
    header: tuple[str, ...] = ()


def detect_dialect(lines: Sequence[str], is_header: IsHeader) -> TableDialect | None:
    """Return the dialect of the table under the first line that `is_header` accepts, or None.

    Titles, comments and empty rows may precede the header, and a row of units may follow it.
    """
    nonempty_lines = _enumerate_nonempty(lines)
    for position, (_, line) in enumerate(nonempty_lines):
        following = nonempty_lines[position + 1 :][:60]
        sample = [(index, text) for index, text in following if not text.startswith("# ")][:20]
        if not sample:
            continue
        for separator, texts in _list_header_splits(line.lstrip("# ")):
            header: tuple[str, ...] = (line.strip(),)
            data_lines = sample
            units = [cell.strip("()[]") for cell in split_cells(sample[0][1], separator)]
            if len(sample) > 1 and any(map(parse_unit, units)) and not any(map(_VALUE.fullmatch, units)):
                texts = _append_units(texts, units)
                header += (sample[0][1].strip(),)
                data_lines = sample[1:]
            if any(map(_VALUE.fullmatch, texts)):
                continue
            headings = tuple(map(parse_heading, texts))
            if not is_header(headings):
                continue
            first_data_line = data_lines[0][0]
            rows = [row for _, row in data_lines]
            if separator == "," and _is_comma_also_decimal_mark(rows, len(texts)):
                return TableDialect(headings, separator, first_data_line, (_DECIMAL_COMMA_EDIT,), header)
            data_separator = _detect_data_separator(rows, separator, len(texts))
            if data_separator:
                return TableDialect(headings, data_separator, first_data_line, (), header)
    return None


def _append_units(texts: list[str], units: list[str]) -> list[str]:
    padded_units = units + [""] * len(texts)
    return [
        f"{text} ({unit})" if parse_unit(unit) else text
        for text, unit in zip(texts, padded_units, strict=False)
    ]


def _is_comma_also_decimal_mark(rows: list[str], column_count: int) -> bool:
    complete_rows = rows[: max(len(rows) - 1, 1)]  # the last may be truncated
    return all(
        _DECIMAL_COMMA_ROW.fullmatch(row) and row.count(",") + 1 == 2 * column_count for row in complete_rows
    )


def detect_headerless_dialect(lines: Sequence[str]) -> TableDialect | None:
    """Return the dialect of a table that has no header, with numbered columns, or None."""
    rows = [
        numbered_line for numbered_line in _enumerate_nonempty(lines) if not numbered_line[1].startswith("#")
    ][:20]
    for separator in (*_SEPARATORS, SPACES) if rows else ():
        cells = split_cells(rows[0][1], separator)
        is_plausible = len(cells) > 1 or separator == SPACES
        if is_plausible and len(cells) <= MAX_COLUMNS and all(map(_VALUE.fullmatch, filter(None, cells))):
            return TableDialect(make_numbered_headings(len(cells)), separator, rows[0][0])
    return None


def find_cell_with_unit(lines: Sequence[str]) -> str | None:
    """Return the first number in the last line that has its unit in the same cell, or None."""
    last_line = "".join(line[:2000] for _, line in _enumerate_nonempty(lines)[-1:])
    cells = re.finditer(r"\b\d[\d.]* ?([^\W\d]+)\b", last_line)
    return next((cell[0] for cell in cells if parse_unit(cell[1])), None)


def make_numbered_headings(count: int) -> tuple[ColumnHeading, ...]:
    """Return the headings `column 1` to `column {count}`."""
    return tuple(parse_heading(f"column {index + 1}") for index in range(count))


def split_cells(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`."""
    if separator == SPACES:
        return line.split()
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _enumerate_nonempty(lines: Sequence[str]) -> list[tuple[int, str]]:
    return [(index, line) for index, line in enumerate(lines) if line.strip(' \t;,|"')]


def _list_header_splits(line: str) -> Iterator[tuple[str, list[str]]]:
    """Return the plausible (separator, cells) of a header line, most cells first."""
    candidates = [(separator, split_cells(line, separator)) for separator in _SEPARATORS if separator in line]
    candidates.sort(key=lambda candidate: -len(candidate[1]))
    if not candidates and line:  # separated by spaces, or a single column
        candidates = [
            (SPACES, re.findall(r"\S+(?: [(\[][^()\[\]]*[)\]])?", line[:100_000])),
            (";", split_cells(line, ";")),
        ]
    return (
        (separator, cells)
        for separator, cells in candidates
        if len(cells) <= MAX_COLUMNS and max(map(len, cells), default=0) < 1000
    )


def _detect_data_separator(rows: list[str], separator: str, width: int) -> str | None:
    """The header's separator, or spaces where only they give the rows the header's width."""
    widths = {
        candidate: Counter(len(split_cells(row, candidate)) for row in rows).most_common(1)[0][0]
        for candidate in (separator, SPACES)
    }
    if widths[separator] < width == widths[SPACES]:
        separator = SPACES
    is_plausible = widths[separator] == width if separator == SPACES else widths[separator] >= min(width, 2)
    return separator if is_plausible and any(map(_VALUE.fullmatch, split_cells(rows[0], separator))) else None
