"""Live memory bandwidth: the last minute's history and the current use by process."""

from collections import deque
from functools import partial

from PySide6.QtWidgets import QWidget

from powermemo_gui.core.table import Table
from powermemo_gui.experiment.events import BandwidthUpdate, RailsResolved, RunProgress
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.controls import Label, SourceBadge
from powermemo_gui.ui.widgets.layout import STRETCH, create_card, create_column, create_row
from powermemo_gui.ui.widgets.table_view import TableView

_HISTORY_LENGTH = 120


class LivePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._history: deque[BandwidthUpdate] = deque(maxlen=_HISTORY_LENGTH)
        self.plot = SceneView("Live memory bandwidth")
        self.table = TableView()
        self.badge = SourceBadge()
        self.notes = Label(role="muted", wrap=True)
        self._source = "estimated"
        self.table.empty_text = (
            "It appears here while a run records.\nAdd bandwidth to the counters on the Target page.\n\n"
            "In quiet mode, or over the measured radio,\nit is only in the results."
        )
        self.table.setFixedWidth(420)
        self.plot.hide()
        heading = create_row(Label("Memory bandwidth", "heading"), self.badge, STRETCH)
        body = create_row(self.plot, self.table, grow=self.plot)
        self.setLayout(create_column(create_card(create_column(heading, body, self.notes, grow=body))))

    def handle_event(self, event: object) -> None:
        match event:
            case RunProgress(phase="prepare") if self._history:
                self._history.clear()
                self._show_table(Table("", (), ()))
            case RailsResolved(source=source):
                self._source = "simulated" if source == "simulated" else "estimated"
            case BandwidthUpdate(table=table):
                if self._history and event.time_s <= self._history[-1].time_s:  # the board has restarted
                    self._history.clear()
                self._history.append(event)
                self._show_table(table)

    def _show_table(self, table: Table) -> None:
        from powermemo_gui.charts.counters import draw_live

        self.plot.setVisible(bool(self._history))
        self.table.show_table(table)
        self.notes.setText(" ".join(table.notes))
        self.badge.show_source(self._source if len(table) else None)
        self.plot.show_drawing(
            partial(draw_live, [(sample.time_s, sample.table) for sample in self._history])
        )
