"""From seconds and watts to pixels, and the labels of both."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from powermemo_gui.charts.scene import Scene, compute_round_ticks
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.units import format_tick

GUTTER_PX = 150
MARGIN_PX = 12
AXIS_HEIGHT_PX = 20
_MAX_DECADES = 7


@dataclass(frozen=True)
class TimeViewport:
    """The time that a scene of this width shows, beside the lanes' names."""

    start_s: float
    end_s: float
    scene_width: int

    @property
    def width(self) -> int:
        return max(self.scene_width - GUTTER_PX - MARGIN_PX, 10)

    @property
    def pixel_s(self) -> float:
        return (self.end_s - self.start_s) / self.width

    @cached_property
    def edges_s(self) -> Floats:
        return np.linspace(self.start_s, self.end_s, self.width + 1)

    @cached_property
    def ticks(self) -> tuple[Floats, float]:
        label_length = len(f"{self.end_s:.0f}") + max(-math.floor(math.log10(self.pixel_s * 100)), 0)
        return compute_round_ticks(self.start_s, self.end_s, self.width / (50 + 8 * label_length))

    def to_x(self, time_s: Floats | float) -> Floats:
        return np.asarray(GUTTER_PX + np.clip((time_s - self.start_s) / self.pixel_s, 0, self.width))

    def to_time_s(self, x: float) -> float:
        return self.start_s + (x - GUTTER_PX) * self.pixel_s

    def count_decimals(self) -> int:
        """Return the number of decimals that distinguish the times of adjacent pixels."""
        return max(-math.floor(math.log10(self.pixel_s)), 0)


def draw_time_axis(scene: Scene, view: TimeViewport, top: int) -> None:
    ticks_s, step_s = view.ticks
    scene.add_boxes(scene.colours.line, GUTTER_PX, top, view.width, 1)
    scene.add_boxes(scene.colours.muted, np.floor(view.to_x(ticks_s)), top, 1, 4)
    for tick_s, x in zip(ticks_s.tolist(), view.to_x(ticks_s).tolist(), strict=True):
        text = format_tick(tick_s, step_s, "s")
        scene.add_text(scene.colours.muted, min(x, scene.width - 3.6 * len(text)), top + 12, text, "middle")


@dataclass(frozen=True)
class VerticalScale:
    """A vertical scale, from `low` at the bottom."""

    low: float
    high: float
    top: int
    height: int
    logarithmic: bool = False

    @classmethod
    def from_extremes(
        cls,
        lowest: Floats,
        highest: Floats,
        top: int,
        height: int,
        logarithmic: bool = False,
        zero: bool = True,
    ) -> "VerticalScale":
        """Return a padded scale that covers `lowest` to `highest`, and with `zero` also 0. NaN is ignored."""
        low = np.fmin.reduce(lowest, initial=np.inf)
        high = np.fmax.reduce(highest, initial=-np.inf)
        if logarithmic and high > 0:
            min_positive = np.concatenate([values[values > 0] for values in (lowest, highest)]).min()
            return cls(
                10.0 ** math.floor(math.log10(max(min_positive, high / 10**_MAX_DECADES))),
                1.3 * high,
                top,
                height,
                True,
            )
        if zero or low > high:
            low = min(low, 0)
            high = max(high, 0)
        padding = 0.06 * (high - low) or 1.0
        return cls(low - padding * (low != 0), high + padding, top, height)

    def to_y(self, values: Floats) -> Floats:
        if self.logarithmic:
            fraction = np.log(np.maximum(values, self.low) / self.low) / math.log(self.high / self.low)
        else:
            fraction = (values - self.low) / (self.high - self.low)
        return self.top + (self.height - 1) * (1 - fraction)

    def draw(self, scene: Scene, left: int, width: int, unit: str) -> None:
        """Draw the horizontal grid lines, and their labels to the left."""
        ticks, step = compute_round_ticks(self.low, self.high, self.height / 16)
        if self.logarithmic:
            decades = np.arange(round(math.log10(self.low)), math.log10(self.high), dtype=float)
            ticks = 10.0 ** decades[:: math.ceil(math.log10(self.high / self.low) * 14 / self.height)]
            step = 0
        scene.add_boxes(
            scene.colours.blend_with_panel(scene.colours.line, 0.6), left, np.rint(self.to_y(ticks)), width, 1
        )
        previous_label_y = math.inf
        for value, y in zip(ticks.tolist(), self.to_y(ticks).tolist(), strict=True):
            label_y = min(max(y, self.top + 3), self.top + self.height - 4)
            if label_y <= previous_label_y - 12:
                scene.add_text(scene.colours.muted, left - 5, label_y, format_tick(value, step, unit), "end")
                previous_label_y = label_y
