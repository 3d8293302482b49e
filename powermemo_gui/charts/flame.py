"""Flame graphs, with the root at the top: a box for each call path, as wide as what it spent."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.profiles.difference import BOTH, Difference
from powermemo_gui.analysis.profiles.order import compute_offsets
from powermemo_gui.analysis.profiles.reshaping import compute_name_ranks
from powermemo_gui.analysis.profiles.tables import format_weight
from powermemo_gui.charts.colours import Theme, choose_text_colour
from powermemo_gui.charts.scene import LETTER_PX, Scene
from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.calltree import CallTree

ROW_PX = 18
WIDTH_MODES = ("A and B", "A", "B")
_MIN_BOX_WIDTH_PX = 0.5
_KINDS = {
    "program": ("#e69f00", "Program"),
    "library": ("#00b060", "Library"),
    "kernel": ("#6f7cff", "Kernel"),
    "heading": ("#b9bfc8", "Process"),
    "unknown": ("#d0401a", "Other"),
}
_TINTS = (0.5, 0.62, 0.74)
_RED = "#e0362c"
_BLUE = "#2b6fe0"
_GREY = "#8a94a1"
_SEARCH_MATCH_COLOUR = "#c832c8"
_CHANGE_THRESHOLDS = (0.05, 0.15, 0.3, 0.5, 0.8)  # of the larger side, from which each deeper colour starts


class FlameLayout(NamedTuple):
    """The boxes wide enough to see, in pixels."""

    nodes: Ints
    row: Ints
    left: Floats
    width: Floats

    def find_node(self, x: float, row: int) -> int | None:
        hit = self.nodes[(self.row == row) & (self.left <= x) & (x < self.left + self.width)]
        return int(hit[0]) if len(hit) else None


@dataclass(frozen=True)
class FlameStyle:
    """`found` says which nodes a search has found. The `marked` node is outlined."""

    first_row: int = 0
    top_px: int = 0
    is_match: Array | None = None
    marked: int | None = None


class FlameGraph:
    """Callees are in alphabetical order, so that they keep their positions when weights change.

    Negative weight, which a noisy meter can give, takes no room.
    """

    def __init__(self, tree: CallTree) -> None:
        self.tree = tree
        self.width = tree.sum_subtrees(np.maximum(tree.self_weight, 0))
        self.left = compute_offsets(tree, self.width, compute_name_ranks(tree))

    def compute_layout(self, width_px: int, zoom: int = 0) -> FlameLayout:
        """Return the visible boxes. The node `zoom` and its callers take the full width."""
        depth = self.tree.depth
        start = self.left[zoom]
        span = self.width[zoom]
        scale = width_px / span if span > 0 else 0
        nodes = np.flatnonzero(self.width * scale >= _MIN_BOX_WIDTH_PX)
        centre_distance = np.abs(self.left[nodes] + self.width[nodes] / 2 - (start + span / 2))
        is_callee = centre_distance < span / 2
        is_caller = centre_distance < self.width[nodes] / 2
        nodes = nodes[np.where(depth[nodes] > depth[zoom], is_callee, is_caller)]
        left = (self.left[nodes] - start) * scale
        left, right = (np.rint(edge).clip(0, width_px) for edge in (left, left + self.width[nodes] * scale))
        is_visible = right > left
        return FlameLayout(
            nodes[is_visible], depth[nodes[is_visible]], left[is_visible], (right - left)[is_visible]
        )

    def draw(self, scene: Scene, placed: FlameLayout, look: FlameStyle) -> None:
        top = look.top_px + (placed.row - look.first_row) * ROW_PX
        is_shown = (placed.row >= look.first_row) & (top < scene.height)
        nodes = placed.nodes[is_shown]
        left = placed.left[is_shown]
        width = placed.width[is_shown]
        top = top[is_shown]
        palette = self._build_palette(scene.colours)
        colour_index = self._get_colour_indices(nodes)
        if look.is_match is not None:
            palette = [
                *(scene.colours.blend_with_panel(colour, 0.45) for colour in palette),
                _SEARCH_MATCH_COLOUR,
            ]
            colour_index = np.where(look.is_match[nodes], len(palette) - 1, colour_index)
        for fill_index in np.unique(colour_index).tolist():
            has_fill = colour_index == fill_index
            scene.add_boxes(
                palette[fill_index],
                left[has_fill],
                top[has_fill],
                np.maximum(width[has_fill] - 1, 1),
                ROW_PX - 1,
            )
        for index in np.flatnonzero(width >= 3 * LETTER_PX + 10).tolist():
            text_colour = choose_text_colour(palette[colour_index[index]])
            scene.add_text(
                text_colour,
                left[index] + 3,
                top[index] + ROW_PX / 2 - 1,
                self.get_name(nodes[index]),
                room=width[index] - 10,
            )
        for index in np.flatnonzero(nodes == look.marked).tolist():
            x = left[index] + np.array([1, 1, -1, -1, 1])
            y = top[index] + np.array([0, 1, 1, 0, 0]) * (ROW_PX - 1.0)
            scene.add_line(scene.colours.text, x + np.array([0, 0, 1, 1, 0]) * width[index], y)

    def find_matches(self, text: str) -> Array | None:
        """Return a mask of the nodes with `text` in their function or module name, or None if it is blank."""
        text = text.strip().casefold()
        if not text:
            return None
        is_match = [
            text in frame.name.casefold() or text in frame.module.rpartition("/")[2].casefold()
            for frame in self.tree.frames
        ]
        return np.array(is_match)[self.tree.frame] & (self.tree.parent >= 0)

    def describe_matches(self, found: Array) -> str:
        """Return the total weight under the nodes `found`. Nested matches count once."""
        return self._format_amount(float(self.tree.self_weight[self.tree.mask_subtrees(found)].sum()))

    def get_name(self, node: int) -> str:
        return self.tree.frames[self.tree.frame[node]].name

    def describe(self, node: int) -> str:
        module = self.tree.frames[self.tree.frame[node]].module
        lines = (
            f"Total {self._format_amount(self.tree.total[node])}",
            f"Self {self._format_amount(self.tree.self_weight[node])}",
        )
        return "\n".join(filter(None, (self.get_name(node)[:500], module, *lines)))

    def list_legend_entries(self, colours: Theme) -> list[tuple[str, str]]:
        kinds = {frame.kind for frame in self.tree.frames[1:]}
        entries = [
            (colours.blend_with_panel(colour, _TINTS[1]), name)
            for kind, (colour, name) in _KINDS.items()
            if kind in kinds
        ]
        return entries if len(entries) > 1 else []

    def _format_amount(self, weight: float) -> str:
        root_total = self.tree.total[0]
        return format_weight(weight, self.tree.unit) + (
            f" ({weight / root_total * 100:.1f} %)" if root_total > 0 else ""
        )

    def _build_palette(self, colours: Theme) -> list[str]:
        return [colours.blend_with_panel(colour, tint) for colour, _ in _KINDS.values() for tint in _TINTS]

    def _get_colour_indices(self, nodes: Ints) -> Ints:
        return self._frame_colour_indices[self.tree.frame[nodes]]

    @cached_property
    def _frame_colour_indices(self) -> Ints:
        first = {kind: index * len(_TINTS) for index, kind in enumerate(_KINDS)}
        tints = (zlib.crc32(frame.name.encode(errors="replace")) % len(_TINTS) for frame in self.tree.frames)
        return np.array(
            [first[frame.kind] + tint for frame, tint in zip(self.tree.frames, tints, strict=True)]
        )


class DifferentialFlameGraph(FlameGraph):
    """Red where B spends more than A, and blue where it spends less. `width` is one of `WIDTH_MODES`."""

    def __init__(self, difference: Difference, width: str = WIDTH_MODES[0]) -> None:
        self._difference = difference
        self._a = difference.union.a
        self._b = difference.union.b
        weights = self._a.self_weight * (width != "B") + self._b.self_weight * (width != "A")
        super().__init__(self._a.with_weights(np.arange(len(weights)), weights))

    def get_name(self, node: int) -> str:
        return self._difference.name(node)

    def find_matches(self, text: str) -> Array | None:
        is_match = super().find_matches(text)
        if is_match is not None:  # a renamed function has its name in A too
            union = self._difference.union
            in_a = self._difference.sides[0].tree
            is_match_in_a = np.array(
                [text.strip().casefold() in frame.name.casefold() for frame in in_a.frames]
            )
            is_match |= is_match_in_a[in_a.frame[union.in_a]] & (union.in_a > 0)
        return is_match

    def describe(self, node: int) -> str:
        presence = self._difference.classify_nodes(np.array([node]))[0]
        name = self.get_name(node)[:500] + (f" ({presence})" if presence != BOTH else "")
        return f"{name}\n{self._format_change(self._a.total[node], self._b.total[node])}"

    def describe_matches(self, found: Array) -> str:
        is_in_match = self.tree.mask_subtrees(found)
        return self._format_change(
            self._a.self_weight[is_in_match].sum(), self._b.self_weight[is_in_match].sum()
        )

    def list_legend_entries(self, colours: Theme) -> list[tuple[str, str]]:
        palette = self._build_palette(colours)
        return [
            (palette[-2], "More in B"),
            (palette[len(_CHANGE_THRESHOLDS)], "Within 5 %"),
            (palette[1], "Less in B"),
        ]

    def _format_change(self, a: float, b: float) -> str:
        text_a, text_b, change = (format_weight(weight, self._a.unit) for weight in (a, b, b - a))
        sign = "+" if b > a else ""
        return f"A {text_a}, B {text_b} ({sign}{change})"

    def _build_palette(self, colours: Theme) -> list[str]:
        blues, reds = (
            [colours.blend_with_panel(hue, opacity) for opacity in (0.22, 0.38, 0.55, 0.75, 1)]
            for hue in (_BLUE, _RED)
        )
        return [*blues[::-1], colours.blend_with_panel(_GREY), *reds]

    def _get_colour_indices(self, nodes: Ints) -> Ints:
        a = self._a.total[nodes]
        b = self._b.total[nodes]
        change = (b - a) / np.maximum(np.maximum(np.abs(a), np.abs(b)), np.finfo(float).tiny)
        return len(_CHANGE_THRESHOLDS) + np.sign(change).astype(int) * np.searchsorted(
            _CHANGE_THRESHOLDS, np.abs(change)
        )
