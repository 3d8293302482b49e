"""A power file's columns, with a choice of unit where it states none, beside a plot of its first rows."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QTableWidget, QTableWidgetItem, QWidget

from powermemo_gui.charts.small import draw_trace
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.power.head import RailHead
from powermemo_gui.importers.power.preview import ColumnPreview, Preview
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.controls import Label
from powermemo_gui.ui.widgets.layout import create_column, create_row, wrap_layout


def build_preview_table(accessible_name: str, headers: list[str]) -> QTableWidget:
    """Return an empty read-only table with the columns `headers`."""
    table = QTableWidget(0, len(headers))
    table.setAccessibleName(accessible_name)
    table.setHorizontalHeaderLabels(headers)
    table.horizontalHeader().setStretchLastSection(True)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.verticalHeader().hide()
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    return table


class PreviewView(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.table = build_preview_table("Columns", ["Column", "Unit", "First values"])
        self.plot = SceneView("First rows")
        self.question = Label(wrap=True)
        self.table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.question.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.units: dict[str, QComboBox] = {}
        self._heads: tuple[RailHead, ...] = ()
        self.plotted_rail = QComboBox()
        self.plotted_rail.setAccessibleName("Plotted rail")
        self.plotted_rail.activated.connect(self._draw_plot)
        self._plot_pane = wrap_layout(create_column(self.plotted_rail, self.plot, spacing=2, grow=self.plot))
        layout = create_row(self.table, self._plot_pane, self.question)
        self.setLayout(layout)
        for index in range(3):
            layout.setStretch(index, 1)
        self.setMinimumHeight(160)
        self.show_preview(Preview([], "Choose a power file to see its columns and its first rows."))

    def get_selected_units(self) -> dict[str, str]:
        return {name: box.currentData() for name, box in self.units.items() if box.currentData()}

    def show_columns(self, columns: list[ColumnPreview], units: Mapping[str, str]) -> None:
        self.table.setRowCount(0)
        self.table.setRowCount(len(columns))
        self.units = {}
        for index, column_preview in enumerate(columns):
            for column_index, text in enumerate(
                (column_preview.name, column_preview.unit, "   ".join(column_preview.examples))
            ):
                self.table.setItem(index, column_index, QTableWidgetItem(text))
            if column_preview.unit_choices:
                box = self.units[column_preview.name] = QComboBox()
                box.setAccessibleName(f"Unit of {column_preview.name}")
                for symbol in (None, *column_preview.unit_choices):
                    box.addItem(symbol or "Not stated", symbol)
                box.setCurrentIndex(max(box.findData(units.get(column_preview.name)), 0))
                box.currentIndexChanged.connect(self.edited)
                self.table.setCellWidget(index, 1, box)
        self.table.setColumnWidth(0, min(max(self.table.sizeHintForColumn(0), 60) + 24, 220))
        self.table.setColumnWidth(1, 110)

    def show_preview(self, preview: Preview) -> None:
        self.question.setText(preview.problem)
        self.question.setVisible(bool(preview.problem))
        self._plot_pane.setVisible(not preview.problem)
        for item in filter(None, (self.table.item(index, 0) for index in range(self.table.rowCount()))):
            font = item.font()
            font.setBold(item.text() in preview.used_columns)
            item.setFont(font)
        self._heads = preview.heads
        index = self.plotted_rail.currentIndex()
        self.plotted_rail.clear()
        self.plotted_rail.addItems([f"Plot: {head.name}" for head in preview.heads])
        self.plotted_rail.setCurrentIndex(index if 0 <= index < len(preview.heads) else 0)
        self.plotted_rail.setVisible(len(preview.heads) > 1)
        if preview.heads:
            self._draw_plot()

    def _draw_plot(self) -> None:
        head = self._heads[self.plotted_rail.currentIndex()]
        title = f"The first {head.row_count:,} rows: mean {format_si(head.mean, head.unit)}"
        self.plot.show_drawing(partial(draw_trace, title, head.edges_s, head.statistics, head.unit))
