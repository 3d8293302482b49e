"""The timeline with its legend and overview. Slow lanes are computed in background tasks."""

from PySide6.QtCore import QTimer

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.run import Run
from powermemo_gui.charts.scene import Scene
from powermemo_gui.charts.timeline import RunTimeline
from powermemo_gui.core.progress import Progress
from powermemo_gui.ui.pages.results.options_menu import ResultsOptionsMenu
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.timeline.lanes_panel import LanesPanel

_HINT = "Drag for a range. The wheel zooms, and the right button pans."


class TimelinePanel(LanesPanel):
    def __init__(self, tasks: TaskRunner, options: ResultsOptionsMenu) -> None:
        super().__init__()
        self._tasks = tasks
        self._options = options
        self._task_filter = TaskFilter()
        self.legend = SceneView("Legend")
        self.legend.show_drawing(self._draw_legend)
        self.legend.setFixedHeight(20)
        self.legend.setToolTip(_HINT)
        self._debounce_timer = QTimer(self, singleShot=True, interval=80)
        self._debounce_timer.timeout.connect(self._prepare_lanes)
        self.view.moved.connect(self._debounce_timer.start)

    def show_run(self, run: Run) -> None:
        self._task_filter = TaskFilter()
        self.view.range_s = None
        self.view.outlined_s = None
        self._set_timeline(RunTimeline(run))
        self.view.set_view_range(*self.view.extent_s)

    def analyse_run(self, run: Run) -> None:
        """Compute the timeline of `run` for the current options in the background, and show it."""
        options = self._options
        attribution_options = (options.rail, options.split, options.grouping)
        counter_options = options.get_counter_options()

        def work(progress: Progress) -> RunTimeline:
            return RunTimeline.from_analysis(
                run, *attribution_options, progress, run.filter_valid_counter_options(**counter_options)[0]
            )

        self._tasks.cancel(self)
        self._tasks.start(self, "Laying out the timeline", work, self._set_timeline)

    def arrange_lanes(self) -> None:
        if timeline := self.view.timeline:
            self._options.set_lane_kinds([lane.kind for lane in timeline.list_lanes()])
            self.view.logarithmic = self._options.logarithmic
            self.view.show_lanes(timeline, timeline.list_lanes(self._options.hidden))
            self.legend.update()
            self.overview.update()
            self._prepare_lanes()

    def highlight_selection(self, task_filter: TaskFilter) -> None:
        self._task_filter = task_filter
        self.view.outlined_s = None
        if timeline := self.view.timeline:
            self._tasks.start(
                (self, "light"),
                "Finding slices",
                lambda _: timeline.highlight_selection(task_filter),
                self._redraw_lanes,
            )

    def step_to(self, start_s: float, end_s: float) -> None:
        self.view.outlined_s = start_s, end_s
        self.zoom_around(start_s, end_s)

    def zoom_to_range(self) -> None:
        start_s, end_s = self.view.range_s or self.view.extent_s
        self.view.set_view_range(start_s - (end_s - start_s) / 20, end_s + (end_s - start_s) / 20)

    def zoom_around(self, start_s: float, end_s: float) -> None:
        margin_s = 2 * (end_s - start_s)
        self.view.set_view_range(start_s - margin_s, end_s + margin_s)

    def _set_timeline(self, timeline: RunTimeline) -> None:
        self.view.timeline = timeline
        self.arrange_lanes()
        if self._task_filter:
            self.highlight_selection(self._task_filter)

    def _redraw_lanes(self, _: object) -> None:
        self.view.redraw()

    def _prepare_lanes(self) -> None:
        timeline = self.view.timeline
        view = self.view.view
        hidden = tuple(self._options.hidden)
        if timeline and timeline.stack:

            def work(progress: Progress) -> None:
                timeline.prepare(view, hidden, lambda _, fraction: progress("Computing the lanes", fraction))

            self._tasks.start((self, "stack"), "Computing the lanes", work, self._redraw_lanes)

    def _draw_legend(self, scene: Scene) -> None:
        if entries := self.view.timeline and self.view.timeline.list_legend_entries(scene.colours):
            scene.add_legend(2, scene.height / 2, entries)
        else:
            scene.add_text(scene.colours.muted, 6, scene.height / 2, _HINT, room=scene.width)
