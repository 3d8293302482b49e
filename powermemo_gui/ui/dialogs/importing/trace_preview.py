"""A Perfetto trace's contents in the import dialog: its rails, a plot of the selected one, and notes."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTableWidget, QTableWidgetItem, QWidget

from powermemo_gui.charts.small import draw_trace
from powermemo_gui.core.units import format_si
from powermemo_gui.importers.perfetto.preview import TracePreview
from powermemo_gui.importers.power.head import RailHead
from powermemo_gui.ui.dialogs.importing.power_preview import build_preview_table
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label
from powermemo_gui.ui.widgets.layout import create_column, create_row, wrap_layout

_NO_RAILS = "This trace has no power readings. Add a power file, or import it as it is for CPU time alone."


class TracePreviewView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._heads: list[RailHead] = []
        self.summary = ElidedLabel(role="muted")
        self.table = build_preview_table("Rails", ["Rail", "Role", "CPUs", "Mean"])
        self.table.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.table.setTabKeyNavigation(False)
        self.table.itemSelectionChanged.connect(self._draw_plot)
        self.plot = SceneView("Selected rail")
        self.no_rails = Label(_NO_RAILS, wrap=True)
        self.no_rails.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.notes = Label(role="muted", wrap=True)
        rails_layout = create_row(self.table, self.plot)
        rails_layout.setStretch(0, 1)
        rails_layout.setStretch(1, 1)
        self._rails_pane = wrap_layout(rails_layout)
        self._rails_pane.setMinimumHeight(160)
        heading = create_row(Label("Perfetto trace", "heading"), self.summary, grow=self.summary)
        layout = create_column(heading, self._rails_pane, self.no_rails, self.notes, grow=self._rails_pane)
        layout.setStretchFactor(self.no_rails, 1)
        self.setLayout(layout)

    def show_preview(self, trace: TracePreview) -> None:
        self.summary.setText(trace.summary)
        self.notes.setText("\n".join(trace.notes))
        self.notes.setVisible(bool(trace.notes))
        self._rails_pane.setVisible(bool(trace.rails))
        self.no_rails.setVisible(not trace.rails)
        self.table.setRowCount(0)
        self._heads = trace.heads
        self.table.setRowCount(len(trace.rails))
        for row_index, (rail, head) in enumerate(zip(trace.rails, trace.heads, strict=True)):
            cpus = ", ".join(map(str, rail.cpus or ())) or ("All" if rail.role in ("cpu", "system") else "")
            for column_index, text in enumerate(
                (rail.name, rail.role, cpus, format_si(head.mean, head.unit))
            ):
                self.table.setItem(row_index, column_index, QTableWidgetItem(text))
        self.table.setColumnWidth(0, 150)
        self.table.setColumnWidth(1, 70)
        self.table.selectRow(0)

    def _draw_plot(self) -> None:
        for index in self.table.selectionModel().selectedRows():
            head = self._heads[index.row()]
            title = f"{head.name}: {head.row_count:,} readings"
            self.plot.show_drawing(partial(draw_trace, title, head.edges_s, head.statistics, head.unit))
