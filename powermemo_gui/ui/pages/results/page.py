"""One run's timeline and tables, for the selected range, task filter and options."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, astuple
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.run import Run
from powermemo_gui.charts.flame import FlameGraph
from powermemo_gui.charts.overlay import AlignmentOverlay
from powermemo_gui.core.calltree import CallTree
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.table import Table
from powermemo_gui.export.save import SAMPLES_TABLE, RunExport
from powermemo_gui.runfile.bookmarks import Bookmark, find_bookmark
from powermemo_gui.ui.dialogs.alignment import AlignmentDialog
from powermemo_gui.ui.dialogs.named_range import NamedRangeEditor
from powermemo_gui.ui.dialogs.run_export import choose_export
from powermemo_gui.ui.pages.results.functions import build_function_profile
from powermemo_gui.ui.pages.results.options_menu import ResultsOptionsMenu
from powermemo_gui.ui.pages.results.plots_panel import PlotsPanel
from powermemo_gui.ui.pages.results.tables_panel import DETAILS, FUNCTIONS, OUTPUT, TablesPanel
from powermemo_gui.ui.scene_view import to_png
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.layout import Splitter

logger = logging.getLogger(__name__)


class ResultsPage(Splitter):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__("results", vertical=True)
        self._state = state
        self._tasks = state.tasks
        self.run: Run | None = None
        self._table_sizes: list[int] = []
        self.range_s: tuple[float | None, float | None] = (None, None)
        self.task_filter = TaskFilter()
        self._timeline_options = object()
        self.options = ResultsOptionsMenu(self, state.preferences)
        plots = PlotsPanel(state.tasks, self.options)
        self._plots = plots
        self.heading = plots.heading
        self.timeline = plots.timeline
        self.sweep = plots.sweep
        self.limits = plots.limits
        self.tables = TablesPanel()
        self._range_editor = NamedRangeEditor(self)
        self.addWidget(plots)
        self.addWidget(self.tables)
        self.setStretchFactor(0, 1)
        self.setSizes([405, 215])
        view = self.timeline.view
        tables = self.tables
        plots.peak_requested.connect(self.go_to_peak)
        plots.zoom_requested.connect(self.zoom_to_range)
        plots.name_requested.connect(self.name_range)
        plots.whole_run_requested.connect(self.select_whole_run)
        self.limits.range_entered.connect(self._on_range_entered)
        self.limits.input_rejected.connect(self._show_error)
        view.range_dragged.connect(self.select_range)
        view.range_cleared.connect(self.select_whole_run)
        for selected_signal in (view.selected, tables.selected):
            selected_signal.connect(self.set_task_filter)
        tables.tab_changed.connect(self._refresh_tables)
        tables.named_range_selected.connect(self._go_to_range)
        tables.grouping.activated.connect(
            lambda: self.options.set_option("grouping", tables.grouping.currentData())
        )
        tables.inspector.stepped.connect(self.timeline.step_to)
        tables.inspector.closed.connect(lambda: self.set_task_filter(TaskFilter()))
        tables.status_message.connect(self._state.status_message)
        tables.export_button.clicked.connect(self.export_results)
        tables.edit_range.clicked.connect(lambda: self.name_range(tables.get_selected_range_name()))
        tables.remove_range.clicked.connect(
            lambda: self._range_editor.remove_range(self.run, tables.get_selected_range_name())
        )
        self._range_editor.changed.connect(self._on_named_ranges_changed)
        self._range_editor.failed.connect(state.error_message)
        self.options.changed.connect(self._refresh_all)
        self.options.layout_changed.connect(self.timeline.arrange_lanes)
        self.options.alignment_requested.connect(self.edit_alignment)
        self.options.input_rejected.connect(state.error_message)
        state.run_opened.connect(self.show_run)
        state.range_changed.connect(self._on_range_changed)
        state.counter_options_changed.connect(self.invalidate_timeline)

    def show_run(self, run: Run) -> None:
        """Draw the rails of `run` immediately, and the tables and other lanes once they are computed."""
        for key in (self, self.tables, self.timeline):
            self._tasks.cancel(key)
        self.run = run
        self.task_filter = TaskFilter()
        self._timeline_options = None
        self.options.set_splits(run.splits)
        self.options.set_rails([rail.name for rail in run.file.rails])
        for part in (self.heading, self.tables, self.timeline):
            part.show_run(run)
        self._plots.show_timeline()
        self._show_range(None, None)
        self.limits.show_span(run.span_s)
        self._tasks.start(
            self, "Analysing", lambda _: (run.main_table, run.summarize_phases()), self._select_initial_tab
        )

    def select_range(self, start_s: float | None, end_s: float | None) -> None:
        self._show_range(start_s, end_s)
        self._refresh_all()

    def invalidate_timeline(self) -> None:
        self._timeline_options = None
        self._update_timeline()

    def select_whole_run(self) -> None:
        self.timeline.view.set_view_range(*self.timeline.view.extent_s)
        self.select_range(None, None)

    def zoom_to_range(self) -> None:
        self.timeline.zoom_to_range()

    def go_to_peak(self) -> None:
        """Select a short range around the current range's peak power, so that the tables show its cause."""
        if run := self.run:
            find_peak = partial(run.around_peak, *self.range_s, self.options.rail)
            self._tasks.start((self, "peak"), "Finding the peak", lambda _: find_peak(), self._show_peak)

    def set_task_filter(self, task_filter: TaskFilter) -> None:
        if task_filter != self.task_filter:
            self.task_filter = task_filter
            self.timeline.highlight_selection(task_filter)
            self._refresh_inspector()

    def name_range(self, name: str | None = None) -> None:
        """Open the dialog to name the selected range or, given `name`, to edit that named range."""
        if run := self.run:
            range_s = self.timeline.view.range_s or run.span_s
            self._range_editor.edit_range(
                run, find_bookmark(run.bookmarks, name) if name else Bookmark("", *range_s)
            )

    def edit_alignment(self) -> None:
        run = self.run
        if not run:
            return

        def show_result(overlay: AlignmentOverlay) -> None:
            dialog = AlignmentDialog(self, run.file, overlay)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.accepted.connect(lambda: self._state.open_run_requested.emit(run.file.path))
            dialog.open()

        self._tasks.start("align", "Reading the log", lambda _: AlignmentOverlay(run.file), show_result)

    def export_results(self) -> None:
        if self.tables.tab == FUNCTIONS:
            self.tables.functions.export_button.click()
        elif self.run:
            self._export_view(self.run)

    def step_inspector(self, offset: int) -> None:
        """Select the slice or call that is `offset` rows further down the inspector's table."""
        self.tables.inspector.step_selection(offset)

    def get_table_name(self) -> str:
        tab = self.tables.tab
        return {DETAILS: "rails", OUTPUT: "rails", "processes": self.options.grouping}.get(tab, tab)

    def _export_view(self, run: Run) -> None:
        """Export with the page's table, range, task filter and options.

        With no range, a plot covers the visible interval.
        """
        name = self.get_table_name()
        destination = choose_export(self, run.file.path.with_name(f"{run.file.path.stem}-{name}"))
        if not destination:
            return
        path, exports_samples = destination
        view = self.timeline.view
        uses_view_range = (
            path.suffix.lower() in (".png", ".svg") and self.timeline.isVisible() and not view.range_s
        )
        start_s, end_s = view.view_s if uses_view_range else self.range_s
        options = self.options
        counter_options, _ = run.filter_valid_counter_options(**options.get_counter_options())
        table_options = options.get_table_options() | asdict(self.task_filter) | counter_options
        export = RunExport(
            run,
            SAMPLES_TABLE if exports_samples else name,
            start_s,
            end_s,
            table_options,
            options.logarithmic,
            options.hidden,
            to_png,
        )

        def report_saved(notes: Sequence[str]) -> None:
            sample_notes = notes[-1:] if exports_samples else ()
            self._state.status_message.emit(" ".join([f"Saved {path}.", *sample_notes]))

        self._tasks.start(("export", path), "Exporting", partial(export.save, path, True), report_saved)

    def _on_range_changed(self, start_s: float | None, end_s: float | None) -> None:
        if (start_s, end_s) != self.range_s:  # another page selected it
            self.select_range(start_s, end_s)

    def _select_initial_tab(self, result: tuple[str, list[str]]) -> None:
        main_table, phase_summary = result
        run = self.run
        shows_failure = run and run.details.status == "failed" and run.file.read_output_bytes()
        with QSignalBlocker(self.tables.tabs):
            self.tables.select_tab(OUTPUT if shows_failure else main_table)
        if phase_summary:
            self._state.status_message.emit(" ".join(phase_summary))
        self._refresh_tables()

    def _show_peak(self, range_s: tuple[float, float]) -> None:
        self.select_range(*range_s)
        self.timeline.zoom_around(*range_s)

    def _on_range_entered(self, start_s: float | None, end_s: float | None) -> None:
        self.select_range(start_s, end_s)
        self.zoom_to_range()

    def _show_range(self, start_s: float | None, end_s: float | None) -> None:
        self.range_s = (start_s, end_s)
        self.timeline.view.range_s = None
        self.limits.show_range(start_s, end_s)
        try:
            if self.run and self.range_s != (None, None):
                self.timeline.view.range_s = astuple(self.run.resolve_range(start_s, end_s))
        except InputError as error:  # the tables show the message
            logger.debug("The range is not drawn: %s", error)
        self.timeline.view.update()
        self._state.set_range(start_s, end_s)

    def _go_to_range(self, name: str) -> None:
        """Select the named range `name` without rebuilding the table of ranges, which keeps its selection."""
        if run := self.run:
            result = find_bookmark(run.bookmarks, name)
            self._show_range(result.start_s, result.end_s)
            self.zoom_to_range()
            build_table = partial(
                run.table, "summary", self.range_s[0], self.range_s[1], **self.options.get_table_options()
            )
            self._tasks.start(
                self, "Analysing", lambda _: build_table(), self.heading.show_summary, self._show_error
            )
            self._refresh_inspector()

    def _on_named_ranges_changed(self) -> None:
        self.timeline.arrange_lanes()
        self._refresh_tables()

    def _refresh_all(self) -> None:
        self._refresh_tables()
        self._refresh_inspector()

    def _refresh_tables(self) -> None:
        run = self.run
        if run and self.tables.tab == FUNCTIONS:
            profile = partial(build_function_profile, run, self.range_s, self.options.get_table_options())
            self._tasks.start(self, "Analysing", profile, self._show_functions, self._show_error)
        elif run:
            names = ["summary", self.get_table_name()]
            if self.tables.tab == "wakeups":
                names.append("idle")
            if self.options.split == "fitted" and "fit" in run.table_names:
                names.append("fit")
            build_table = partial(
                run.table, start_s=self.range_s[0], end_s=self.range_s[1], **self.options.get_table_options()
            )

            def work(progress: Progress) -> list[Table]:
                return [build_table(name=name, progress=progress) for name in names]

            self._tasks.start(self, "Analysing", work, self._show_tables, self._show_error)

    def _refresh_inspector(self) -> None:
        self._tasks.cancel(self.tables)
        run = self.run
        task_filter = self.task_filter
        if not (run and (task_filter)):
            self.tables.show_side(False)
            return
        name = "slices" if task_filter.block is None else "calls"
        options = self.options.get_table_options() | asdict(task_filter)
        build_table = partial(run.table, name, start_s=self.range_s[0], end_s=self.range_s[1], **options)

        def show_result(table: Table) -> None:
            self.tables.inspector.show_table(task_filter.format_title(run.context.log), table)
            self.tables.show_side(True)

        self._tasks.start(
            self.tables,
            "Finding slices",
            lambda progress: build_table(progress=progress),
            show_result,
            lambda _: None,
        )

    def _show_tables(self, tables: list[Table]) -> None:
        assert self.run
        summary, table, *others = tables
        companions = {companion.name: companion for companion in others}
        if self._table_sizes:
            self.setSizes(self._table_sizes)
            self._table_sizes = []
        self.heading.show_summary(summary)
        if table.name == "sweep":
            self._plots.show_sweep(table)
        else:
            self._plots.show_timeline()
        self.heading.show_fit(companions.get("fit"))
        if "idle" in companions:
            self.tables.idle.show_table(companions["idle"])
        self.tables.show_analysed(self.run, table, summary.notes, bool(self.task_filter))
        self._update_timeline()

    def _show_functions(self, result: tuple[Table, CallTree, FlameGraph]) -> None:
        self.heading.show_summary(result[0])
        if not self.tables.functions.isVisible() and self.sizes()[1] < self.height() / 2:
            self._table_sizes = self.sizes()
            self.setSizes([self.height() // 2] * 2)  # a flame graph needs more room than a table
        self.tables.show_functions(*result[1:])
        self._plots.show_timeline()
        self._update_timeline()

    def _show_error(self, problem: str) -> None:
        self.heading.clear_readouts()
        self.tables.show_table(Table("", (), ()), problem, False)
        self._update_timeline()

    def _update_timeline(self) -> None:
        """Analyse the timeline if its options changed.

        Call this after the tables, which have priority and share the analysis.
        """
        options = self.options.rail, self.options.split, self.options.grouping
        if self.run and options != self._timeline_options:
            self._timeline_options = options
            self.timeline.analyse_run(self.run)
