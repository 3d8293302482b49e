"""A run's heading and plot, with the tools that select a range."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QToolButton, QWidget

from powermemo_gui.charts.small import draw_sweep
from powermemo_gui.core.table import Table
from powermemo_gui.ui.pages.results.heading import RunHeading
from powermemo_gui.ui.pages.results.options_menu import ResultsOptionsMenu
from powermemo_gui.ui.pages.results.timeline_panel import TimelinePanel
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import create_tool_button
from powermemo_gui.ui.widgets.layout import Card, create_column, create_row, wrap_layout
from powermemo_gui.ui.widgets.range_fields import RangeFields


class PlotsPanel(Card):
    peak_requested = Signal()
    zoom_requested = Signal()
    name_requested = Signal()
    whole_run_requested = Signal()

    def __init__(self, tasks: TaskRunner, options: ResultsOptionsMenu) -> None:
        super().__init__()
        self.heading = RunHeading()
        self.timeline = TimelinePanel(tasks, options)
        self.sweep = SceneView("Sweep")
        self.limits = RangeFields()
        self._plots = QStackedWidget()
        self._plots.addWidget(self.timeline)
        self._plots.addWidget(self.sweep)
        self.set_content(
            create_column(
                self.heading, self._build_tool_bar(options), self._plots, spacing=2, grow=self._plots
            ),
            8,
        )

    def show_timeline(self) -> None:
        self._plots.setCurrentWidget(self.timeline)
        self.timeline.legend.show()

    def show_sweep(self, table: Table) -> None:
        self.sweep.show_drawing(partial(draw_sweep, table))
        self._plots.setCurrentWidget(self.sweep)
        self.timeline.legend.hide()

    def _build_tool_bar(self, options: ResultsOptionsMenu) -> QWidget:
        menu = create_tool_button("Options ▾", lambda: None, "Rail, split, unit, battery, scale and lanes")
        menu.setMenu(options)
        menu.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        buttons = (
            create_tool_button(
                "Peak", self.peak_requested.emit, "Go to the highest power, and see who drew it (Ctrl+K)"
            ),
            create_tool_button("Zoom", self.zoom_requested.emit, "Fill the view with the range (Ctrl+R)"),
            create_tool_button(
                "Name…", self.name_requested.emit, "Save the range with a name and a note (Ctrl+B)"
            ),
            CommandButton(Command.WHOLE_RUN, self.whole_run_requested.emit),
        )
        self.limits.setContentsMargins(8, 0, 0, 0)  # apart from the legend's last name
        legend = self.timeline.legend
        policy = legend.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        legend.setSizePolicy(policy)
        return wrap_layout(create_row(menu, legend, self.limits, *buttons, spacing=2, grow=legend))
