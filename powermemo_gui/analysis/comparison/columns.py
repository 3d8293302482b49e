"""Columns and row helpers shared by the tables of campaigns and comparisons."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from powermemo_gui.analysis.comparison.welch import Change
from powermemo_gui.analysis.tables.common_columns import convert_to_cells
from powermemo_gui.core.table import Cell, Column, Table


@dataclass(frozen=True)
class SignedColumn(Column):
    """A change, which shows its sign. A small percentage keeps two digits."""

    def format_cell(self, cell: Cell) -> str:
        if not isinstance(cell, float):
            return super().format_cell(cell)
        if self.unit != "%":
            return ("+" if cell > 0 else "") + super().format_cell(cell)
        decimals = min(max(1 - math.floor(math.log10(abs(cell) or 1)), int(abs(cell) < 1000)), 3)
        return f"{cell:+,.{decimals}f} %" if round(cell, decimals) else "0.0 %"


_INTERVAL_MEANING = "Welch's 95% interval of the change, as a part of the mean before"
PERCENT_COLUMNS = (
    SignedColumn("change_percent", "Change", unit="%"),
    SignedColumn("ci_low_percent", "95% from", unit="%", meaning=_INTERVAL_MEANING),
    SignedColumn("ci_high_percent", "to", unit="%", meaning=_INTERVAL_MEANING),
)
VERDICT_COLUMN = Column(
    "verdict",
    "Verdict",
    str,
    meaning="Corrected for the number of rows, so it asks for more than an interval that misses zero.\n"
    "More runs are needed on each side",
)


def build_percent_cells(change: Change) -> dict[str, Cell]:
    percents = convert_to_cells(change.percents)
    return dict(zip((column.name for column in PERCENT_COLUMNS), percents, strict=True)) | {
        "verdict": change.verdict
    }


def select_columns(table: Table, names: Iterable[str]) -> Table:
    """Return `table` with only the columns `names`, in that order."""
    indices = list(map(table.names.index, names))
    rows = tuple(tuple(row[index] for index in indices) for row in table.rows)
    return replace(table, columns=tuple(table.columns[index] for index in indices), rows=rows)


def build_table_from_dicts(
    name: str,
    columns: Sequence[Column],
    rows: Iterable[dict[str, Cell]],
    source: str | None,
    notes: Sequence[str] = (),
) -> Table:
    """Return a table of `rows` keyed by column name. Missing cells are None, or `source`."""
    ordered_rows = (tuple(({"source": source} | row).get(column.name) for column in columns) for row in rows)
    return Table(name, tuple(columns), tuple(ordered_rows), source=source, notes=tuple(notes))
