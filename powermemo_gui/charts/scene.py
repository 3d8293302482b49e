"""A display list of boxes, lines and text, in pixels from the top left corner."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from powermemo_gui.charts.colours import Theme
from powermemo_gui.core.arrays import Array, Floats

FONT_PX = 12
LETTER_PX = 7
_MAX_LEGEND_LETTERS = 22
_SWATCH_PX = 13
_MIN_GAP_PX = 7
Align = Literal["start", "middle", "end"]


class BoxBatch(NamedTuple):
    """A row of left, top, width and height for each."""

    colour: str
    rows: Floats


class Polyline(NamedTuple):
    colour: str
    points: Floats


class TextItem(NamedTuple):
    """`y` is its middle."""

    colour: str
    x: float
    y: float
    text: str
    align: Align
    bold: bool


@dataclass
class Scene:
    """Painted by the window and written as SVG by exports, in the order of `items`."""

    width: int
    height: int
    colours: Theme
    items: list[BoxBatch | Polyline | TextItem] = field(default_factory=list)

    def add_boxes(
        self,
        colour: str,
        left: Array | float,
        top: Array | float,
        width: Array | float,
        height: Array | float,
    ) -> None:
        """Add filled rectangles. The arguments are broadcast against each other."""
        rows = np.empty((np.broadcast(left, top, width, height).size, 4))
        rows[:, 0] = left
        rows[:, 1] = top
        rows[:, 2] = width
        rows[:, 3] = height
        if len(rows):
            self.items.append(BoxBatch(colour, rows))

    def add_columns(self, colour: str, left: int, top: Floats, bottom: Floats) -> None:
        """Add a box per pixel column, at least 1 px high. Equal neighbours merge, and NaN draws nothing."""
        top = np.rint(top)
        bottom = np.rint(bottom)
        run_starts = np.flatnonzero(np.r_[True, (top[1:] != top[:-1]) | (bottom[1:] != bottom[:-1])])
        widths = np.diff(run_starts, append=len(top))
        is_drawn = bottom[run_starts] >= top[run_starts]
        run_starts = run_starts[is_drawn]
        widths = widths[is_drawn]
        self.add_boxes(
            colour,
            left + run_starts,
            top[run_starts],
            widths,
            np.maximum(bottom[run_starts] - top[run_starts], 1),
        )

    def add_shading(self, colour: str, left: int, mask: Array, top: float, height: float) -> None:
        """Fill the pixel columns where `mask` is True."""
        if mask.any():
            edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
            self.add_boxes(colour, left + edges[::2], top, edges[1::2] - edges[::2], height)

    def add_line(self, colour: str, x: Floats, y: Floats) -> None:
        """Add a polyline, broken at NaN."""
        points = np.column_stack([x, y])
        for part in np.split(points, np.flatnonzero(np.isnan(points).any(1))):
            part = part[~np.isnan(part).any(1)]
            if len(part) > 1:
                self.items.append(Polyline(colour, part))

    def add_text(
        self,
        colour: str,
        x: float,
        y: float,
        text: str,
        align: Align = "start",
        room: float = 2000,
        bold: bool = False,
    ) -> None:
        """Add `text`, cut with an ellipsis to `room` pixels."""
        max_letters = int(room / LETTER_PX)
        printable = "".join(
            letter if letter.isprintable() else "\ufffd" for letter in text[: max_letters + 1]
        )
        self.items.append(
            TextItem(
                colour,
                x,
                y,
                printable if len(printable) <= max_letters else f"{printable[: max_letters - 1]}…",
                align,
                bold,
            )
        )

    def add_legend(self, x: float, y: float, entries: list[tuple[str, str]]) -> None:
        """Add (colour, name) `entries`. To fit, gaps shrink, then names are cut, then entries dropped."""
        for letters in range(_MAX_LEGEND_LETTERS, 4, -1):
            widths = [_SWATCH_PX + _estimate_text_width_px(name[:letters]) for _, name in entries]
            gap_px = (self.width - x - sum(widths)) / max(len(entries) - 1, 1)
            if gap_px >= _MIN_GAP_PX:
                break
        for (colour, name), width in zip(entries, widths, strict=True):
            if x + width > self.width + 1:
                return
            self.add_boxes(colour, round(x), y - 5, 10, 10)
            self.add_text(self.colours.muted, x + _SWATCH_PX, y, name, room=letters * LETTER_PX)
            x += width + min(max(gap_px, _MIN_GAP_PX), 2 * _MIN_GAP_PX)


def _estimate_text_width_px(text: str) -> float:
    """A scene has no font metrics, so approximate those of DejaVu Sans, which is a wide font."""
    return sum(4.5 if letter in "fijlrt ()[]/:.,-" else 11.5 if letter in "mwMW" else 7.5 for letter in text)


def compute_round_ticks(low: float, high: float, most: float) -> tuple[Floats, float]:
    """Return about `most` ticks, at least two, and their step: 1, 2 or 5 times a power of ten."""
    min_step = (high - low) / max(most, 1)
    decade = 10.0 ** math.floor(math.log10(min_step))
    steps = [decade * multiple for multiple in (20, 10, 5, 2, 1, 0.5, 0.2)]
    for step in steps[sum(step >= min_step for step in steps) - 1 :]:
        # An end that misses a tick only by rounding keeps it.
        first = math.ceil(low / step - 1e-6)
        last = math.floor(high / step + 1e-6)
        ticks = step * np.arange(first, last + 1, dtype=float)
        if len(ticks) > 1:
            break
    return ticks, step
