"""All of a run's lanes on one time axis."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.attribution.prediction import RailPrediction, list_predictions
from powermemo_gui.analysis.run import Run
from powermemo_gui.analysis.tables.stacked_power import StackedPower
from powermemo_gui.charts.activity import generate_activity_lanes
from powermemo_gui.charts.colours import LIGHT, Theme
from powermemo_gui.charts.counters import MEMORY_KIND, METRICS_KIND, generate_counter_lanes
from powermemo_gui.charts.lanes import Lane, LaneGeometry, MarkLane, RailLane, StackLane, TimelineMark
from powermemo_gui.charts.model_lane import MODEL_KIND, ModelCurves, ModelLane
from powermemo_gui.charts.scales import AXIS_HEIGHT_PX, GUTTER_PX, TimeViewport, draw_time_axis
from powermemo_gui.charts.scene import Scene
from powermemo_gui.charts.track_lane import TrackLane
from powermemo_gui.core.arrays import sum_by_group
from powermemo_gui.core.progress import Progress, ignore_progress
from powermemo_gui.core.time_range import TimeRange
from powermemo_gui.core.units import format_si

_MAX_LISTED_THREADS = 5
_LEADING_KINDS = ("CPUs", MEMORY_KIND, METRICS_KIND)
_MAX_LEADING_RAILS = 4
_PICTURE_WIDTH = 1400
_PICTURE_STRETCH = 22


class RunTimeline:
    """A run's lanes. The constructor adds only the rails, since the others need a slow analysis."""

    def __init__(self, run: Run, rail: str | None = None) -> None:
        self.run = run
        self._rail = rail
        self.stack: StackedPower | None = None
        self.stack_lane: StackLane | None = None
        self._lanes: list[Lane] = []
        self._model_curves: list[ModelCurves] = []
        for index, stored_rail in enumerate(run.file.rails):
            power = run.file.get_signal(stored_rail.name)
            if rail in (None, stored_rail.name) and (
                signal := power or run.file.get_signal(stored_rail.name, "current")
            ):
                self._lanes.append(RailLane(stored_rail.name, index, signal, "W" if power else "A"))

    @classmethod
    def from_analysis(
        cls,
        run: Run,
        rail: str | None,
        split: str,
        grouping: str,
        progress: Progress = ignore_progress,
        counting: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return the timeline with every lane.

        `counting` has the options of `Run.analyse_intervals`, for counters.
        """
        timeline = cls(run, rail)
        timeline.stack = stack = StackedPower(run.context, rail, split, grouping, progress)
        if stack.groups.names and run.context.get_layers(rail):
            timeline.stack_lane = StackLane(stack, run.file.extent_s)
            timeline._lanes.append(timeline.stack_lane)
        predictions = list_predictions(stack.attribution)
        for prediction in predictions:
            timeline._add_model_lanes(prediction, len(predictions) > 1)
        lanes = list(generate_activity_lanes(run.context, stack.groups, grouping == "threads"))
        if run.has_records("events"):
            lanes += generate_counter_lanes(run.analyse_intervals(rail=rail, **counting or {}))
        timeline._lanes += [lane for lane in lanes if lane.kind in _LEADING_KINDS]
        timeline._defer_other_rails()
        timeline._lanes += [lane for lane in lanes if lane.kind not in _LEADING_KINDS]
        return timeline

    @classmethod
    def from_counters(cls, run: Run, counting: Mapping[str, Any]) -> Self:
        """Return a timeline of only the rails and the counters."""
        timeline = cls(run)
        timeline._lanes += generate_counter_lanes(run.analyse_intervals(**counting))
        return timeline

    def list_lanes(self, hidden: Sequence[str] = ()) -> list[Lane]:
        marks = [TimelineMark(**vars(bookmark)) for bookmark in self.run.bookmarks]
        lanes = [*([MarkLane("Ranges", marks, pinned=True)] if marks else []), *self._lanes]
        return [lane for lane in lanes if lane.kind not in hidden]

    def prepare(self, view: TimeViewport, hidden: Sequence[str], progress: Progress) -> None:
        """Compute what is too slow to compute while drawing `view`, for the lanes that are not `hidden`."""
        if self.stack_lane and self.stack_lane.kind not in hidden:
            self.stack_lane.prepare(view, progress)
        for curves in self._model_curves if MODEL_KIND not in hidden else ():
            curves.prepare(view, progress)

    def _defer_other_rails(self) -> None:
        """Among many rails, move those of role `other` to the end, so that processes stay in sight."""
        others = {rail.name for rail in self.run.file.rails if rail.role == "other"}
        rail_lanes = [lane for lane in self._lanes if isinstance(lane, RailLane)]
        if len(rail_lanes) > _MAX_LEADING_RAILS:
            for lane in (lane for lane in rail_lanes if lane.title in others):
                lane.pinned = False
                self._lanes.remove(lane)
                self._lanes.append(lane)

    def _add_model_lanes(self, prediction: RailPrediction, names_rail: bool) -> None:
        curves = ModelCurves(prediction, self.run.file.extent_s)
        self._model_curves.append(curves)
        colour_index = self.run.file.rails.index(prediction.rail)
        title = f"Fit: {prediction.rail.name}" if names_rail else "Model"
        self._lanes.append(ModelLane(title, curves, colour_index, is_residual=False))
        self._lanes.append(ModelLane("Residual", curves, colour_index, is_residual=True))

    def highlight_selection(self, choice: TaskFilter) -> None:
        for lane in self._lanes:
            if isinstance(lane, TrackLane):
                lane.highlight_selection(choice)

    def list_legend_entries(self, colours: Theme) -> list[tuple[str, str]]:
        """Return the colour and name of each group of processes."""
        if not self.stack or not self.stack.groups.names:
            return []
        groups = self.stack.groups
        entries = list(zip(colours.groups, groups.names, strict=False))
        if (groups.group_of_task == len(groups.names)).any():
            entries.append((colours.groups[-1], "others"))
        if self.stack_lane:
            entries.append((colours.line, "none"))
        return entries

    def describe_running_threads(self, start_s: float, end_s: float) -> list[str]:
        """Return a line for each thread that spent most in this interval, with its power while it ran."""
        if not self.stack or not self.run.context.log.has_switches:
            return []
        log = self.run.context.log
        attribution = self.stack.attribution
        sums = np.zeros((3, len(log.tid)))
        task_of = attribution.schedule.task_of_owner
        for slices, _ in attribution.iterate_slices(
            TimeRange(start_s, end_s), np.ones(len(task_of), bool), ignore_progress
        ):
            parts = (
                np.nan_to_num(slices["energy_j"]),
                slices["measured_s"],
                slices["end_s"] - slices["start_s"],
            )
            sums += [sum_by_group(task_of[slices["owner"]], part, len(log.tid)) for part in parts]
        (energy_j, measured_s, time_s) = sums
        lines = []
        running_tasks = np.flatnonzero(time_s)
        for task in running_tasks[np.lexsort((-time_s[running_tasks], -energy_j[running_tasks]))][
            :_MAX_LISTED_THREADS
        ].tolist():
            power = (
                format_si(energy_j[task] / measured_s[task], "W", 3) if measured_s[task] > 1e-12 else "ran"
            )
            fraction = float(time_s[task] / (end_s - start_s))
            lines.append(
                f"{log.get_task_name(task)} ({log.tid[task]}): {power}"
                + (f" for {max(fraction, 0.01):.0%} of it" if fraction < 0.995 else "")
            )
        return lines + (
            [f"and {len(running_tasks) - _MAX_LISTED_THREADS} more"]
            if len(running_tasks) > _MAX_LISTED_THREADS
            else []
        )

    def render_scene(
        self,
        span: TimeRange,
        caption: str,
        hidden: Sequence[str] = (),
        logarithmic: bool = False,
        progress: Progress = ignore_progress,
    ) -> Scene:
        """Return the timeline of `span` for a report: in the light theme, with title, legend and axis."""
        lanes = self.list_lanes(hidden)
        view = TimeViewport(span.start_s, span.end_s, _PICTURE_WIDTH)
        self.prepare(view, hidden, progress)
        height = compute_min_height(lanes) + _PICTURE_STRETCH * sum(lane.stretch for lane in lanes)
        scene = Scene(_PICTURE_WIDTH, 50 + height + AXIS_HEIGHT_PX + 6, LIGHT)
        scene.add_text(LIGHT.text, 6, 16, f"{self.run.details.name[:80]}: {caption}", bold=True)
        scene.add_legend(GUTTER_PX, 38, self.list_legend_entries(LIGHT))
        for lane, (top, lane_height) in zip(lanes, arrange_lanes(lanes, height), strict=True):
            draw_lane(scene, lane, LaneGeometry(view, 50 + top, lane_height, logarithmic))
        draw_time_axis(scene, view, 50 + height)
        return scene


def compute_min_height(lanes: Sequence[Lane]) -> int:
    return sum(lane.space_above + lane.height for lane in lanes) + 3


def arrange_lanes(lanes: Sequence[Lane], height: int) -> list[tuple[int, int]]:
    """Return each lane's top and height, with the spare part of `height` shared by `stretch`."""
    spare_per_stretch = max(height - compute_min_height(lanes), 0) / max(
        sum(lane.stretch for lane in lanes), 1
    )
    extents = []
    bottom = 0
    for lane in lanes:
        extents.append((bottom + lane.space_above, lane.height + int(spare_per_stretch * lane.stretch)))
        bottom = sum(extents[-1])
    return extents


def draw_lane(scene: Scene, lane: Lane, place: LaneGeometry) -> None:
    if lane.title:
        room_px = lane.title_px if lane.stretch else GUTTER_PX - 10
        text_colour = scene.colours.text if lane.stretch else scene.colours.muted
        scene.add_text(
            text_colour,
            4,
            place.top + place.height / 2,
            lane.title,
            room=room_px,
            bold=isinstance(lane, RailLane),
        )
    lane.draw(scene, place)
