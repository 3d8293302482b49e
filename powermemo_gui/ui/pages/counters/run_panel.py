"""One run's counters: a table under its lanes or its scatter plots, for a range."""

import logging
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QStackedWidget, QWidget

from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.tables.registry import accepts_cpu_filter
from powermemo_gui.charts.counters import GAUGES_KIND, MEMORY_KIND, METRICS_KIND, RATES_KIND, draw_scatters
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Table
from powermemo_gui.export.save import SAMPLES_TABLE, RunExport
from powermemo_gui.ui.dialogs.run_export import choose_export
from powermemo_gui.ui.pages.counters.analysis import CounterTabData, RangeLimits, compute_tab_data
from powermemo_gui.ui.pages.counters.options_bar import CounterOptionsBar
from powermemo_gui.ui.scene_view import SceneView, to_png
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import Banner, ElidedLabel, Label, SourceBadge, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, Splitter, create_card, create_column, create_row
from powermemo_gui.ui.widgets.range_fields import RangeFields
from powermemo_gui.ui.widgets.table_view import TableView, format_copied_message
from powermemo_gui.ui.widgets.timeline.lanes_panel import LanesPanel

logger = logging.getLogger(__name__)

_MAX_ROWS = 50_000
# The kinds of lanes above each tab's table.
_LANES = {
    "events": (RATES_KIND,),
    "counts": (METRICS_KIND,),
    "intervals": (METRICS_KIND, MEMORY_KIND, GAUGES_KIND),
    "bandwidth": (MEMORY_KIND,),
}
# For each tab, the entries of its view selector: a table's name and its options.
_VIEWS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "counts": {
        "By process": ("counts", {}),
        "By thread": ("counts", {"group": "threads"}),
        "By name": ("counts", {"group": "names"}),
        "With children": ("counts", {"group": "tree"}),
        "By CPU": ("cpus", {}),
    },
    "bandwidth": {"Totals": ("bandwidth", {}), "Over budget": ("overruns", {})},
}
_NO_COUNTERS = (
    "No run with counters is open.\n\nChoose counters on the Target page and press START, "
    "or import a log of perf stat -I."
)
_NO_CHECK = (
    "This streams a known amount of memory on your board, and compares it with what the preset counts.\n"
    "Choose the board on the Target page, and press “Check on the board”."
)
_EMPTY_TEXTS = {
    "streams": "There is nothing to compare.",
    "overruns": "No interval is over a budget.",
    "bandwidth": "There is no estimate for this run.",
}


class RunPanel(QWidget):
    status_message = Signal(str)
    check_requested = Signal(str)
    range_selected = Signal(object, object)

    def __init__(self, tasks: TaskRunner, preferences: Preferences) -> None:
        super().__init__()
        self._tasks = tasks
        self._preferences = preferences
        self._run: Run | None = None
        self._data: CounterTabData | None = None
        self._views: dict[str, tuple[str, dict[str, Any]]] = {}
        self._range_s: RangeLimits = None, None
        self._tab = ""
        self.options_bar = CounterOptionsBar(preferences)
        self.problem = Banner()
        self.view = QComboBox()
        self.lanes = LanesPanel()
        self.scatter = SceneView("Scatter plots")
        self.table = TableView()
        self.caption = ElidedLabel(role="muted")
        self.badge = SourceBadge()
        self.notes = Label(role="muted", wrap=True)
        self._plots = QStackedWidget()
        self.limits = RangeFields()
        self.limits.range_entered.connect(self.range_selected)
        self.limits.input_rejected.connect(self.problem.show_error)
        self.view.setAccessibleName("Whose counts")
        self.view.setMinimumWidth(190)
        self.check_button = create_button(
            "Check on the board", lambda: self.check_requested.emit(self._counter_options["preset"])
        )
        self.export_button = CommandButton(
            Command.EXPORT, self.export_table, "This table, all of them, or the plot"
        )
        whole_run_button = CommandButton(Command.WHOLE_RUN, self._select_whole_run)
        self._plots.addWidget(self.lanes)
        self._plots.addWidget(self.scatter)
        header = create_row(
            self.badge, self.caption, self.limits, whole_run_button, spacing=4, grow=self.caption
        )
        self._plot_card = create_card(create_column(header, self._plots, spacing=2, grow=self._plots), 6)
        copy = CommandButton(
            Command.COPY, lambda: self.status_message.emit(format_copied_message(self.table.copy_rows()))
        )
        self._table_buttons = self.export_button, copy
        tools = create_row(self.view, self.check_button, STRETCH, copy, self.export_button, spacing=4)
        parts = Splitter("counters", vertical=True)
        parts.addWidget(self._plot_card)
        parts.addWidget(
            create_card(create_column(tools, self.table, self.notes, spacing=2, grow=self.table), 6)
        )
        parts.setSizes([300, 300])
        self.setLayout(create_column(self.options_bar, self.problem, parts, spacing=6, grow=parts))
        self.options_bar.changed.connect(self._refresh_view)
        self.view.activated.connect(self._refresh_view)
        self.lanes.view.range_dragged.connect(self.range_selected.emit)
        self.lanes.view.range_cleared.connect(self._select_whole_run)
        self.table.selectionModel().currentRowChanged.connect(
            lambda index, _: self._on_row_selected(index.row())
        )

    def release_run(self) -> None:
        """Cancel the analysis and drop all references to the run, which is about to be closed."""
        self._tasks.cancel(self)
        self._run = self._data = self.lanes.view.timeline = None
        self._tab = ""
        self.lanes.view.lanes = []

    def show_tab(self, run: Run | None, tab: str, range_s: RangeLimits) -> None:
        if (run, tab, range_s) == (self._run, self._tab, self._range_s):
            return
        if tab != self._tab and not (accepts_cpu_filter(tab) and accepts_cpu_filter(self._tab)):
            self._set_views(_VIEWS.get(tab, {}))
        self._run = run
        self._tab = tab
        self._range_s = range_s
        self.limits.show_range(*range_s)
        self.check_button.setVisible(tab == "streams")
        self._refresh_view()

    def export_table(self) -> None:
        run = self._run
        data = self._data
        if not (run and (data)):
            return
        name = data.table.name
        if selection := choose_export(self, run.file.path.with_name(f"{run.file.path.stem}-{name}")):
            (path, samples) = selection
            (start_s, end_s) = self._range_s
            hidden = {METRICS_KIND, MEMORY_KIND, RATES_KIND, GAUGES_KIND} - {
                lane.kind for lane in self.lanes.view.lanes
            }
            export = RunExport(
                run,
                SAMPLES_TABLE if samples else name,
                start_s,
                end_s,
                data.options,
                False,
                [*hidden],
                to_png,
            )
            save = partial(export.save, path, True)
            self._tasks.start(
                ("export", path), "Exporting", save, lambda _: self.status_message.emit(f"Saved {path}.")
            )

    @property
    def _counter_options(self) -> dict[str, Any]:
        return self._preferences.get_counter_options()

    def _set_views(self, views: dict[str, tuple[str, dict[str, Any]]]) -> None:
        with QSignalBlocker(self.view):
            self._views = views
            current_text = self.view.currentText()
            self.view.clear()
            self.view.addItems(list(views))
            self.view.setCurrentIndex(max(self.view.findText(current_text), 0))
        self.view.setVisible(len(views) > 1)

    def _refresh_view(self) -> None:
        run = self._run
        tab = self._tab
        if not (run and run.has_records("events")):
            self._show_placeholder(_NO_CHECK if tab == "streams" else _NO_COUNTERS)
        elif tab not in run.table_names:
            self._show_placeholder(_NO_CHECK)
        else:
            name, options = self._views.get(self.view.currentText(), (tab, {}))
            name = tab if accepts_cpu_filter(tab) else name
            work = partial(
                compute_tab_data, run, name, self._range_s, options, self._counter_options, self._data
            )
            self._tasks.start(self, "Analysing the counters", work, self._show_data, self._show_error)

    def _show_placeholder(self, message: str) -> None:
        self._tasks.cancel(self)
        self._plot_card.hide()
        self.problem.hide()
        self._show_error(message)

    def _show_error(self, problem: str) -> None:
        self._data = None
        self.table.empty_text = problem
        self.caption.setText("")
        self._show_table(Table("", (), ()))
        self.scatter.show_drawing(lambda _: None)

    def _show_table(self, table: Table) -> None:
        notes = list(table.notes)
        if len(table) > _MAX_ROWS:
            notes.insert(0, f"These are the first {_MAX_ROWS:,} rows. An export has all.")
        self.table.show_table(replace(table, rows=table.rows[:_MAX_ROWS]))
        self.notes.setText(" ".join(notes))
        self.view.setEnabled(bool(table.columns))
        for table_button in self._table_buttons:
            table_button.setEnabled(bool(table.columns))

    def _show_data(self, data: CounterTabData) -> None:
        view = self.lanes.view
        table = data.table
        run = data.timeline.run
        self._data = data
        self.table.empty_text = _EMPTY_TEXTS.get(table.name, "Nothing in this range.")
        self.problem.hide()
        if data.problems:
            self.problem.show_notice(" ".join(data.problems))
        if accepts_cpu_filter(self._tab):
            self._set_views({title: (self._tab, options) for title, options in data.scopes.items()})
        self._show_table(table)
        self.badge.show_source(table.source)
        self.caption.setText(f"{run.details.name}: {table.format_caption()}")
        self._plot_card.setVisible(self._tab != "streams")
        self._plots.setCurrentWidget(self.scatter if data.scatters else self.lanes)
        self.scatter.show_drawing(partial(draw_scatters, data.scatters[:1]))
        lanes = data.timeline.list_lanes()
        is_new = view.timeline is None
        tab_lanes = [lane for lane in lanes if lane.kind in _LANES.get(self._tab, ())]
        tab_lanes = tab_lanes or [lane for lane in lanes if lane.kind == RATES_KIND]
        view.range_s = view.outlined_s = None
        view.show_lanes(data.timeline, [*(lane for lane in lanes if lane.kind == "Rails")][:1] + tab_lanes)
        if is_new:
            view.set_view_range(*view.extent_s)
        try:
            view.range_s = (
                astuple(run.resolve_range(*self._range_s)) if self._range_s != (None, None) else None
            )
        except InputError as error:
            logger.debug("The range is not drawn: %s", error)
        self.limits.show_span(run.span_s)
        self.lanes.overview.update()

    def _on_row_selected(self, index: int) -> None:
        if index < 0 or not self._data:
            return
        record = self.table.rows.get_record(index)
        if self._data.scatters:
            selection = [
                scatter for scatter in self._data.scatters if scatter.metric.name == record["metric"]
            ]
            self.scatter.show_drawing(partial(draw_scatters, selection[:1]))
        elif self._data.table.name in ("intervals", "overruns"):
            self.lanes.outline_interval(record["start_s"], record["end_s"])

    def _select_whole_run(self) -> None:
        self.lanes.view.set_view_range(*self.lanes.view.extent_s)
        self.range_selected.emit(None, None)
