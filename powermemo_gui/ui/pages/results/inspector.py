"""The selected process's slices or the selected block's calls, in descending order of energy."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from powermemo_gui.charts.small import draw_spread
from powermemo_gui.core.table import Table
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.controls import ElidedLabel, create_tool_button, format_tooltip
from powermemo_gui.ui.widgets.layout import create_column, create_row
from powermemo_gui.ui.widgets.table_view import TableView

_COLUMN_PREFIXES = ("start_s", "duration_s", "cpu", "energy_", "coverage", "flags")


class SliceInspector(QWidget):
    stepped = Signal(float, float)
    closed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._title = ElidedLabel(role="heading")
        self.position = ElidedLabel(role="muted")
        self.table = TableView()
        self.spread = SceneView("Spread of the calls")
        self.table.setAccessibleName("Slices or calls")
        self.spread.setMinimumWidth(250)
        self.previous = create_tool_button(
            "Previous", partial(self.step_selection, -1), "The one that cost more (Shift+F3)"
        )
        self.next = create_tool_button("Next", partial(self.step_selection, 1), "The one that cost less (F3)")
        close = create_tool_button("Close", self.closed.emit, "Clear highlight (Escape)")
        heading = create_row(
            self._title, self.position, self.previous, self.next, close, spacing=6, grow=self.position
        )
        body = create_row(self.table, self.spread, spacing=0, grow=self.table)
        self.setLayout(create_column(heading, body, spacing=0, grow=body))
        self.table.selectionModel().currentRowChanged.connect(
            lambda index, _: self._on_row_selected(index.row())
        )

    def show_table(self, title: str, table: Table) -> None:
        self._title.setText(title)
        column_indices = [
            index
            for index, name in enumerate(table.names)
            if name.startswith(_COLUMN_PREFIXES) and name != "cpu_time_s"
        ]
        column_indices = [
            index
            for index in column_indices
            if table.names[index] != "coverage" or set(table.column("coverage")) - {1, None}
        ]
        rows = tuple(tuple(cells[index] for index in column_indices) for cells in table.rows[:5000])
        self.table.empty_text = (
            f"It has no {'whole call' if table.name == 'calls' else 'slice'} in this range."
        )
        self.table.show_table(
            replace(table, columns=tuple(table.columns[index] for index in column_indices), rows=rows)
        )
        self.position.setText(f"{len(table):,} {table.name}, costliest first" if len(table) > 1 else "")
        self.spread.setVisible(table.name == "calls" and bool(len(table)))
        self.spread.setToolTip(
            format_tooltip(" ".join(note for note in table.notes if "whole calls" in note))
        )
        if table.name == "calls":
            self.spread.show_drawing(partial(draw_spread, table))

    def step_selection(self, offset: int) -> None:
        rows = self.table.rows.rowCount()
        if self.isVisible() and (rows):
            self.table.selectRow(min(max(self.table.currentIndex().row() + offset, 0), rows - 1))

    def _on_row_selected(self, index: int) -> None:
        if index >= 0:
            row = self.table.rows.get_record(index)
            self.position.setText(f"{index + 1:,} of {self.table.rows.rowCount():,}")
            self.stepped.emit(row["start_s"], row["start_s"] + row["duration_s"])
