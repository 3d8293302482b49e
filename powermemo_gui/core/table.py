"""The one table type: what analysis returns and what the window, the terminal and the exports show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from powermemo_gui.core.units import format_si

if TYPE_CHECKING:
    import pandas
    import polars

Cell = str | int | float | None
FRACTION = "fraction"


@dataclass(frozen=True)
class Column:
    """A column's metadata. `name` identifies it in scripts, and `title` is displayed."""

    name: str
    title: str
    kind: type[str] | type[int] | type[float] = float
    unit: str = ""
    meaning: str = ""

    @property
    def is_text(self) -> bool:
        return self.kind is str

    def format_cell(self, cell: Cell) -> str:
        """Format `cell` for display, with an SI prefix and four digits. None gives an empty string."""
        if cell is None:
            return ""
        if isinstance(cell, str):
            return "".join(character if character.isprintable() else "\ufffd" for character in cell)
        if self.unit == FRACTION:
            return "100 %" if cell == 1 else f"{min(cell, 0.999) * 100:.1f} %"
        if self.unit in ("%", "dB", "dBm"):
            return f"{cell:.1f} {self.unit}"
        if not self.unit and isinstance(cell, float):
            return f"{round(cell, 6 if self.name.endswith('_s') else 3) + 0.0:.12g}"
        if self.unit == "s" and cell >= 10_000:
            return f"{cell / 3600:.4g} h" if cell < 100 * 3600 else f"{cell / 86_400:,.1f} days"
        if self.unit == "mAh":
            return format_si(cell / 1000, "Ah")
        return format_si(cell, self.unit) if self.unit else str(cell)


@dataclass(frozen=True, repr=False)
class Table:
    """Rows for the time from `start_s` to `end_s`. Iterating gives one dict a row; None is "not known".

    `notes` say what a reader must know before trusting the rows. `total_j` is the measured energy in
    the range, and `share_column` names the column that holds each row's part of it. It is wrong if a rail
    `clipped` in the range. The columns of energy are in `unit`, which is `per_joule` times as many.
    """

    name: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]
    start_s: float = 0.0
    end_s: float = 0.0
    source: str | None = None
    total_j: float | None = None
    share_column: str | None = None
    notes: tuple[str, ...] = ()
    clipped: bool = False
    unit: str = "J"
    per_joule: float = 1.0

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        names = self.names
        return (dict(zip(names, row, strict=True)) for row in self.rows)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self)} rows, {self.format_caption()}>"

    def column(self, name: str) -> list[Any]:
        """Return the values of the column `name`. Raises ValueError if there is none."""
        index = self.names.index(name)
        return [row[index] for row in self.rows]

    def find_nonempty_columns(self) -> list[int]:
        """Return the indexes of the columns that have a value in some row; of all columns if there is no row.

        Coverage is omitted when there is no meter, because it has no meaning then.
        """
        indexes = []
        for index, column in enumerate(self.columns):
            if self.source is None and column.name == "coverage":
                continue
            if not self.rows or any(row[index] not in (None, "") for row in self.rows):
                indexes.append(index)
        return indexes

    def format_caption(self) -> str:
        """Return a line with the time range, its energy and the source of the power signal."""
        if self.source is None:
            return f"from {self.start_s:.6g} s to {self.end_s:.6g} s, with no meter"
        energy = (
            "no energy known"
            if self.total_j is None
            else Column("", "", unit=self.unit).format_cell(self.total_j * self.per_joule)
        )
        source = f" ({self.source}, clipped)" if self.clipped else f" ({self.source})"
        return f"{energy}{source} from {self.start_s:.7g} s to {self.end_s:.7g} s"

    def to_polars(self) -> polars.DataFrame:
        """Return the rows as a polars DataFrame."""
        import polars

        return polars.DataFrame(
            self.rows, {column.name: column.kind for column in self.columns}, orient="row"
        )

    def to_pandas(self) -> pandas.DataFrame:
        """Return the rows as a pandas DataFrame. Needs pandas, which PowerMemo does not install."""
        import pandas

        dtypes = {str: "string", int: "Int64", float: "float64"}
        frame = pandas.DataFrame(list(self.rows), columns=self.names)
        return frame.astype({column.name: dtypes[column.kind] for column in self.columns})
