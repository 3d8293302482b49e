"""A table as text for people, and as CSV or JSON for programs."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence

from powermemo_gui.core.table import Cell, Table


def to_text(table: Table) -> str:
    """Return aligned columns with SI prefixes. Columns that are empty in every row are omitted."""
    if not table.rows:
        return f"No {table.name}.\n"
    padded_columns = []
    for index in table.find_nonempty_columns():
        column = table.columns[index]
        texts = [column.title, *(column.format_cell(row[index]) for row in table.rows)]
        width = max(map(len, texts))
        padded_columns.append(
            [text.ljust(width) if column.kind is str else text.rjust(width) for text in texts]
        )
    lines = ("  ".join(cells).rstrip() for cells in zip(*padded_columns, strict=True))
    title = (
        [f"{table.name.capitalize()}: {table.format_caption()}", ""] if table.end_s > table.start_s else []
    )
    return "\n".join([*title, *lines, ""])


def to_delimited(names: Sequence[str], rows: Iterable[Sequence[Cell]], delimiter: str) -> str:
    """Return a header and `rows` as delimited text, with formulas escaped."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_escape_formula, names))
    writer.writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(cell: Cell) -> Cell:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def to_csv(table: Table) -> str:
    return to_delimited(table.names, table.rows, ",")


def to_json(table: Table) -> str:
    """Return a JSON array with one object per row, each on its own line."""
    lines = (f"\n {json.dumps(row, ensure_ascii=False, allow_nan=False)}" for row in table)
    return "[" + ",".join(lines) + "\n]\n"


FORMATS: dict[str, Callable[[Table], str]] = {"text": to_text, "csv": to_csv, "json": to_json}
