"""The timeline's lanes of quantities: rails, power by process, signal and marks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.tables.stacked_power import StackedPower
from powermemo_gui.charts.scales import GUTTER_PX, TimeViewport, VerticalScale
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.spans import overlaps_bins
from powermemo_gui.core.units import format_si
from powermemo_gui.runfile.envelope import compute_envelope
from powermemo_gui.runfile.signal import Signal

_STACK_BIN_PX = 3
_FULL_RUN_BIN_COUNT = 6000


class LaneGeometry(NamedTuple):
    view: TimeViewport
    top: int
    height: int
    logarithmic: bool


class Lane(ABC):
    """One row of the timeline. The user shows and hides lanes by `kind`.

    A lane gets `height` pixels, plus a share of the spare height in proportion to `stretch`. One that
    stretches has axis labels beside its title, which leave the title `title_px`. A `pinned` lane does not
    scroll.
    """

    title: str
    kind: str
    height = 15
    stretch = 0
    space_above = 2
    pinned = False
    title_px = 86

    @abstractmethod
    def draw(self, scene: Scene, geometry: LaneGeometry) -> None: ...

    def describe(self, start_s: float, end_s: float) -> str:
        """Return the tooltip for the time of one pixel."""
        return ""

    def pick_filter(self, start_s: float, end_s: float) -> TaskFilter | None:
        """Return the filter that a click on this time selects, if any."""
        return None


def draw_curve(scene: Scene, colour: str, y: Floats) -> None:
    """Draw `y`, one value per pixel, each joined to its left neighbour so that steps have vertical edges."""
    previous_y = np.r_[y[0], y[:-1]]
    previous_y = np.where(np.isnan(previous_y), y, previous_y)
    scene.add_columns(colour, GUTTER_PX, np.minimum(y, previous_y), np.maximum(y, previous_y) + 1)


def compute_step_extremes(time_s: Floats, values: Floats, edges_s: Floats) -> tuple[Floats, Floats]:
    """Return the minimum and maximum of a step function between `edges_s`, ignoring NaN.

    `values[0]` holds before `time_s[0]`, and `values[i + 1]` from `time_s[i]`.
    """
    indices = time_s.searchsorted(edges_s, "right")
    visible = values[indices[0] : indices[-1] + 1]
    bin_starts = indices[:-1] - indices[0]
    at_right_edge = values[indices[1:]]
    minima = np.fmin(np.fmin.reduceat(visible, bin_starts), at_right_edge)
    maxima = np.fmax(np.fmax.reduceat(visible, bin_starts), at_right_edge)
    return minima, maxima


class RailLane(Lane):
    kind = "Rails"
    height = 40
    stretch = 3
    space_above = 6
    pinned = True

    def __init__(self, title: str, number: int, signal: Signal, unit: str) -> None:
        self.title = title
        self.signal = signal
        self._colour_index = number
        self._unit = unit
        self._clipped_s = signal.find_clipped_s()

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        view, top, height, logarithmic = geometry
        colours = scene.colours
        cuts_s, pieces = compute_envelope(self.signal, view.edges_s)
        gaps = pieces.measured_s < np.diff(cuts_s) * (1 - 1e-6) - 1e-14 * view.end_s
        clipped = overlaps_bins(self._clipped_s, view.edges_s)
        colour = colours.get_series_colour(self._colour_index)
        scale = VerticalScale.from_extremes(pieces.minimum, pieces.maximum, top, height, logarithmic)
        scale.draw(scene, GUTTER_PX, view.width, self._unit)
        scene.add_shading(colours.line, GUTTER_PX, gaps, top, height)
        scene.add_shading(colours.bad_fill, GUTTER_PX, clipped, top, height)
        scene.add_columns(
            colours.blend_with_panel(colour),
            GUTTER_PX,
            scale.to_y(pieces.maximum),
            scale.to_y(pieces.minimum),
        )
        draw_curve(scene, colour, scale.to_y(pieces.mean))
        scene.add_shading(colours.muted, GUTTER_PX, gaps, top, 3)
        scene.add_shading(colours.bad, GUTTER_PX, clipped, top, 3)

    def describe(self, start_s: float, end_s: float) -> str:
        cuts_s = np.array([start_s, end_s])
        pieces = self.signal.compute_statistics(cuts_s)
        if np.isnan(pieces.mean[0]):
            return "not measured"
        mean, low, high = (
            format_si(values[0], self._unit) for values in (pieces.mean, pieces.minimum, pieces.maximum)
        )
        return (
            mean
            + (f" ({low} to {high})" if low != high else "")
            + (", clipped" if overlaps_bins(self._clipped_s, cuts_s)[0] else "")
        )


class StepLane(Lane):
    """A value that holds from each of `time_s` to the next. NaN is none."""

    kind = "Wi-Fi"
    height = 28
    stretch = 1
    space_above = 6

    def __init__(self, title: str, time_s: Floats, values: Floats, unit: str) -> None:
        self.title = title
        self._time_s = time_s
        self._values = np.r_[np.nan, values]
        self._unit = unit

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        low, high = compute_step_extremes(self._time_s, self._values, geometry.view.edges_s)
        scale = VerticalScale.from_extremes(low - 1, high + 1, geometry.top, geometry.height, zero=False)
        scale.draw(scene, GUTTER_PX, geometry.view.width, self._unit)
        scene.add_columns(scene.colours.text, GUTTER_PX, scale.to_y(high), scale.to_y(low) + 1)

    def describe(self, start_s: float, end_s: float) -> str:
        value = self._values[self._time_s.searchsorted(start_s, "right")]
        return "none" if np.isnan(value) else f"{value:g} {self._unit}"


@dataclass(frozen=True, eq=False)
class _BinnedPower:
    edges_s: Floats
    power_w: Floats


class StackLane(Lane):
    """It draws whatever it last computed, so that the view never waits for `prepare`."""

    title = "By process"
    kind = "Power by process"
    height = 40
    stretch = 3
    space_above = 6

    def __init__(self, stack: StackedPower, extent_s: tuple[float, float]) -> None:
        self.stack = stack
        self._extent_s = extent_s
        self._full_run: _BinnedPower | None = None
        self._zoomed: _BinnedPower | None = None

    def prepare(self, view: TimeViewport, progress: Progress) -> None:
        bin_count = view.width // _STACK_BIN_PX
        if not self._is_wide(view):
            edges_s = np.linspace(view.start_s, view.end_s, bin_count + 1)
            self._zoomed = _BinnedPower(edges_s, self.stack.compute_power_w(edges_s, progress))
        elif not self._full_run:
            edges_s = np.linspace(*self._extent_s, _FULL_RUN_BIN_COUNT + 1)
            self._full_run = _BinnedPower(edges_s, self.stack.get_cached_power_w(edges_s, progress))

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        view = geometry.view
        colours = scene.colours
        zoomed = self._zoomed
        covers_view = zoomed and zoomed.edges_s[0] <= view.start_s and zoomed.edges_s[-1] >= view.end_s
        stacked = zoomed if covers_view and not self._is_wide(view) else self._full_run or zoomed
        if not stacked:
            scene.add_text(colours.muted, GUTTER_PX + 8, geometry.top + geometry.height / 2, "Computing…")
            return
        bin_starts = np.arange(0, view.width, _STACK_BIN_PX)
        edges_s = view.edges_s[np.r_[bin_starts, -1]]
        lengths_s = np.diff(stacked.edges_s)
        known_fraction, *group_power_w = (
            np.diff(np.interp(edges_s, stacked.edges_s, np.r_[0, np.cumsum(values * lengths_s)]))
            / np.diff(edges_s)
            for values in (~np.isnan(stacked.power_w[0]), *np.nan_to_num(stacked.power_w))
        )
        tops_w = np.cumsum(np.clip([group_power_w[-1], *group_power_w[:-1]], 0, None), 0) / np.where(
            known_fraction > 0.5, known_fraction, np.nan
        )
        scale = VerticalScale.from_extremes(np.zeros(1), tops_w[-1], geometry.top, geometry.height)
        scale.draw(scene, GUTTER_PX, view.width, "W")
        y = np.rint(scale.to_y(np.vstack([0 * tops_w[0], tops_w])))
        widths = np.diff(bin_starts, append=view.width)
        fills = [colours.line, *colours.groups[: len(group_power_w) - 2], colours.groups[-1]]
        for fill, bottom, top in zip(fills, y[:-1], y[1:], strict=True):
            is_drawn = bottom > top
            scene.add_boxes(
                fill,
                GUTTER_PX + bin_starts[is_drawn],
                top[is_drawn],
                widths[is_drawn],
                (bottom - top)[is_drawn],
            )

    def _is_wide(self, view: TimeViewport) -> bool:
        """Return whether the bins of the full run are fine enough for `view`."""
        return view.pixel_s * _STACK_BIN_PX * _FULL_RUN_BIN_COUNT >= self._extent_s[1] - self._extent_s[0]


class TimelineMark(NamedTuple):
    name: str
    start_s: float
    end_s: float
    note: str = ""


class MarkLane(Lane):
    kind = "Marks and ranges"

    def __init__(self, title: str, marks: Sequence[TimelineMark], pinned: bool = False) -> None:
        self.pinned = pinned
        self.title = title
        self.marks = sorted(marks, key=lambda mark: mark.start_s)
        self._times_s = np.array([mark[1:3] for mark in self.marks]).reshape(-1, 2)

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        view = geometry.view
        colours = scene.colours
        visible = self._find_marks(view.start_s, view.end_s)
        left, right = np.floor(view.to_x(self._times_s[visible])).T
        scene.add_boxes(colours.selected, left, geometry.top, right - left, geometry.height)
        scene.add_boxes(colours.accent, np.unique(left), geometry.top, 2, geometry.height)
        room_px = np.diff(left, append=GUTTER_PX + view.width) - 6
        for index in np.flatnonzero(room_px > 24).tolist():
            name = self.marks[visible[index]].name
            scene.add_text(
                colours.text, left[index] + 5, geometry.top + geometry.height / 2, name, room=room_px[index]
            )

    def describe(self, start_s: float, end_s: float) -> str:
        tolerance_s = 3 * (end_s - start_s)
        nearby = [
            self.marks[index] for index in self._find_marks(start_s - tolerance_s, end_s + tolerance_s)[:3]
        ]
        return "; ".join(mark.name + (f" ({mark.note[:80]})" if mark.note else "") for mark in nearby)

    def _find_marks(self, start_s: float, end_s: float) -> np.ndarray:
        return np.flatnonzero((self._times_s[:, 1] >= start_s) & (self._times_s[:, 0] <= end_s))
