"""Scrollable lanes above their overview."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from powermemo_gui.ui.widgets.layout import create_column
from powermemo_gui.ui.widgets.timeline.lanes_view import LanesView
from powermemo_gui.ui.widgets.timeline.overview import TimelineOverview


class LanesPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.view = LanesView()
        area = QScrollArea(widgetResizable=True)
        area.setFrameShape(QScrollArea.Shape.NoFrame)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        area.setWidget(self.view)
        area.verticalScrollBar().setSingleStep(12)
        self.overview = TimelineOverview(self.view)
        area.verticalScrollBar().valueChanged.connect(lambda _: self.view.update())
        area.verticalScrollBar().rangeChanged.connect(lambda *_: self.overview.update())
        self.setLayout(create_column(area, self.overview, spacing=0, grow=area))

    def outline_interval(self, start_s: float, end_s: float) -> None:
        """Outline the interval and pan to it, keeping the zoom."""
        view = self.view
        view.outlined_s = start_s, end_s
        in_view = view.view_s[0] <= start_s and end_s <= view.view_s[1]
        view.pan(0 if in_view else (start_s + end_s - sum(view.view_s)) / 2)
