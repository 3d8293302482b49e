"""Tables and run details as one XLSX workbook."""

import io
from collections.abc import Sequence
from typing import Any

import xlsxwriter

from powermemo_gui.analysis.tables.sweep import PLOTS
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import FRACTION, Cell, Column, Table

_MAX_ROWS = 1_048_575


def to_xlsx(tables: Sequence[Table], details: Sequence[tuple[str, str]], progress: Progress) -> bytes:
    """Return a workbook with a sheet for each table, `run` for details and notes, and `columns` for units.

    Raises InputError if a table exceeds a sheet's rows.
    """
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        for table in tables:
            if len(table) > _MAX_ROWS:
                raise InputError(
                    f"The table '{table.name}' has more rows than a spreadsheet holds. Export it as CSV."
                )
            _add_sheet(book, table.name, table.columns, table.rows, progress)
            if table.name == "sweep" and len(table):
                _add_sweep_charts(book, table)
        notes = dict.fromkeys(note for table in tables for note in table.notes)
        run_rows = list(details)
        if tables[0].end_s > tables[0].start_s:
            run_rows.append(("Tables cover", tables[0].format_caption()))
        run_rows += [("Note", note) for note in notes]
        _add_sheet(book, "run", [Column(name, name, str) for name in ("item", "value")], run_rows, progress)
        units = [
            (table.name, column.name, column.unit or None, column.meaning or column.title)
            for table in tables
            for column in table.columns
        ]
        headings = [Column(name, name, str) for name in ("table", "column", "unit", "meaning")]
        _add_sheet(book, "columns", headings, units, progress)
    return data.getvalue()


def _add_sweep_charts(book: Any, table: Table) -> None:
    def get_cell_range(name: str) -> list[object]:
        return [table.name, 1, table.names.index(name), len(table), table.names.index(name)]

    for chart_index, names in enumerate(PLOTS):
        chart = book.add_chart({"type": "scatter", "subtype": "straight_with_markers"})
        titles = [table.columns[table.names.index(name)].title for name in names]
        for name, title in zip(names, titles, strict=True):
            chart.add_series(
                {
                    "name": title,
                    "categories": get_cell_range("attenuation_db"),
                    "values": get_cell_range(name),
                }
            )
        chart.set_title({"name": f"{' and '.join(titles)} ({table.source or 'no meter'})"})
        chart.set_x_axis({"name": "Attenuation", "label_position": "low"})
        chart.set_legend({"position": "bottom"})
        sheet = book.get_worksheet_by_name(table.name)
        sheet.insert_chart(len(table) + 2 + 15 * (chart_index // 3), 5 * (chart_index % 3), chart)


def _get_number_format(column: Column) -> str:
    if column.unit == FRACTION:
        return "0.0%"
    return f'General" {column.unit}"' if column.unit else "General"


def _add_sheet(
    book: Any, name: str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]], progress: Progress
) -> None:
    sheet = book.add_worksheet(name)
    heading = book.add_format({"bold": True, "bottom": 1})
    for column_index, column in enumerate(columns):
        progress(f"Writing {name}", column_index / len(columns))
        style = book.add_format({"num_format": _get_number_format(column)})
        sheet.write_string(0, column_index, column.name, heading)
        for row_index, row in enumerate(rows, 1):
            cell = row[column_index]
            if cell in (None, ""):
                continue
            if column.kind is str:  # never a formula or a link; and a file's name need not be Unicode
                sheet.write_string(
                    row_index, column_index, str(cell).encode(errors="replace").decode(), style
                )
            else:
                sheet.write_number(row_index, column_index, cell, style)
        max_length = max((len(str(row[column_index] or "")) for row in rows[:200]), default=0)
        content_width = max_length + 2 if column.kind is str else 16
        width = max(len(column.name) + 4, content_width)
        sheet.set_column(column_index, column_index, min(width, 100))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(columns) - 1)
