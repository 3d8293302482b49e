"""A lane of coloured intervals: a CPU's slices, a thread's blocks, frames, idle states or wake-ups."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.analysis.activity.tracks import Track
from powermemo_gui.charts.colours import Theme, choose_text_colour
from powermemo_gui.charts.lanes import Lane, LaneGeometry
from powermemo_gui.charts.scales import GUTTER_PX
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.spans import merge_spans, overlaps_bins

TINT_COUNT = 3
_LABELLED_FROM_PX = 34
# More intervals than fit are drawn as columns of this width.
_COLUMN_PX = 2


def get_group_colours(colours: Theme) -> tuple[str, ...]:
    return colours.groups


def build_block_colours(colours: Theme) -> tuple[str, ...]:
    """Return `TINT_COUNT` tints of each group's colour."""
    return tuple(
        colours.blend_with_panel(group, part) for group in colours.groups for part in (0.75, 0.35, 0.55)
    )


def build_greys(colours: Theme) -> tuple[str, ...]:
    return tuple(colours.blend_with_panel(colours.muted, part) for part in (0.9, 0.45, 0.65))


def build_depth_colours(colours: Theme) -> tuple[str, ...]:
    return tuple(colours.blend_with_panel(colours.accent, part) for part in np.linspace(0.25, 1, 6).tolist())


@dataclass(eq=False)
class TrackLane(Lane):
    """For each value of `track`, `colour_index` indexes the `palette` and `label` gives the name.

    `filter_of_value` gives the filter that a click selects, and `select_values` the mask of values that a
    filter highlights. Nothing is known during `lost_s`.
    """

    title: str
    kind: str
    track: Track
    colour_index: Ints
    label: Callable[[int], str]
    filter_of_value: Callable[[int], TaskFilter] | None = None
    select_values: Callable[[TaskFilter], Array] | None = None
    palette: Callable[[Theme], tuple[str, ...]] = get_group_colours
    lost_s: Floats = field(default_factory=lambda: merge_spans([]))
    asleep_s: Floats = field(default_factory=lambda: merge_spans([]))
    height: int = 15
    space_above: int = 2
    highlighted: Track | None = None

    def highlight_selection(self, choice: TaskFilter) -> None:
        self.highlighted = (
            self.track.select_values(self.select_values(choice)) if choice and self.select_values else None
        )

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        colours = scene.colours
        view, top, height, _ = geometry
        scene.add_boxes(colours.stripe, GUTTER_PX, top, view.width, height)
        scene.add_shading(
            colours.selected, GUTTER_PX, overlaps_bins(self.asleep_s, view.edges_s), top, height
        )
        fills = self.palette(colours)
        highlighted = self.highlighted
        self._draw_track(
            scene,
            geometry,
            self.track,
            [colours.blend_with_panel(fill, 0.22) for fill in fills] if highlighted else fills,
        )
        if highlighted:
            self._draw_track(scene, geometry, highlighted, fills, full_height=True)
        is_lost = overlaps_bins(self.lost_s, view.edges_s)
        scene.add_shading(colours.caution_fill, GUTTER_PX, is_lost, top, height)
        scene.add_shading(colours.caution, GUTTER_PX, is_lost, top, 2)

    def describe(self, start_s: float, end_s: float) -> str:
        cuts_s = np.array([start_s, end_s])
        if overlaps_bins(self.lost_s, cuts_s)[0]:
            return "not known: outside the log, or records were lost"
        value = self._find_value(start_s, end_s)
        if value is not None:
            return self.label(value)
        return "suspended" if overlaps_bins(self.asleep_s, cuts_s)[0] else ""

    def pick_filter(self, start_s: float, end_s: float) -> TaskFilter | None:
        value = self._find_value(start_s, end_s)
        return self.filter_of_value(value) if self.filter_of_value and value is not None else None

    def _find_value(self, start_s: float, end_s: float) -> int | None:
        (held_s,), (value,) = self.track.compute_bin_occupancy(np.array([start_s, end_s]))
        return int(value) if held_s > 0 and value >= 0 else None

    def _draw_track(
        self,
        scene: Scene,
        geometry: LaneGeometry,
        track: Track,
        fills: list[str] | tuple[str, ...],
        full_height: bool = False,
    ) -> None:
        """A box's height is the fraction of its pixel that the value held, unless `full_height`."""
        view, top, height, _ = geometry
        edges_s, value = track.get_entries_between(view.start_s, view.end_s)
        if len(value) <= view.width / _COLUMN_PX:
            x = view.to_x(edges_s)
            is_held = value >= 0
            left = np.floor(x[:-1][is_held])
            value = value[is_held]
            width = np.maximum(np.floor(x[1:][is_held]) - left, 1)
            held_fraction = np.diff(x)[is_held]
        else:
            column_starts = np.arange(0.0, view.width, _COLUMN_PX)
            cuts_s = np.append(view.edges_s[:-1:_COLUMN_PX], view.end_s)
            held_s, value = track.compute_bin_occupancy(cuts_s)
            is_held = (held_s > 0) & (value >= 0)
            left = GUTTER_PX + column_starts[is_held]
            value = value[is_held]
            held_fraction = (held_s / np.diff(cuts_s))[is_held]
            width = np.minimum(GUTTER_PX + view.width - left, _COLUMN_PX)
        box_height = np.rint(height * held_fraction.clip(1 if full_height else 0.25, 1))
        fill_indices = np.minimum(self.colour_index[value], len(fills) - 1)
        for fill_index in np.flatnonzero(np.bincount(fill_indices)).tolist():
            has_fill = fill_indices == fill_index
            scene.add_boxes(
                fills[fill_index],
                left[has_fill],
                top + height - box_height[has_fill],
                width[has_fill],
                box_height[has_fill],
            )
        scene.add_boxes(scene.colours.panel, left[width > 12], top, 1, height)
        for index in np.flatnonzero(width >= _LABELLED_FROM_PX).tolist() if height >= 12 else ():
            text_colour = choose_text_colour(fills[fill_indices[index]])
            scene.add_text(
                text_colour,
                left[index] + 4,
                top + height / 2,
                self.label(int(value[index])),
                room=width[index] - 5,
            )
