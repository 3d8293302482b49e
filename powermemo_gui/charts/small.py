"""Small plots of a table: a histogram, the spread of a block's calls, and a sweep."""

import math
from collections.abc import Iterator

import numpy as np

from powermemo_gui.analysis.flags import Flag, parse_flags
from powermemo_gui.analysis.tables.histogram import compute_bin_edges
from powermemo_gui.analysis.tables.sweep import PLOTS
from powermemo_gui.charts.scales import VerticalScale
from powermemo_gui.charts.scene import Scene, compute_round_ticks
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.table import Column, Table
from powermemo_gui.core.units import format_tick
from powermemo_gui.runfile.signal import SegmentStatistics

_LABELS_PX = 74
_TITLE_PX = 24
_AXIS_PX = 20


class Axes:
    """A plot area between the pixel columns `between`, from `top` down. `across` is its x range."""

    def __init__(
        self, scene: Scene, between: tuple[int, int], across: tuple[float, float], top: int = 0
    ) -> None:
        self._scene = scene
        self._x_range = across
        self.left = between[0] + _LABELS_PX
        self.width = max(between[1] - between[0] - _LABELS_PX - 16, 10)
        self.top = top + _TITLE_PX
        self.height = max(scene.height - self.top - _AXIS_PX, 10)

    def draw_title(self, text: str) -> None:
        self._scene.add_text(self._scene.colours.text, self.left, self.top - 14, text, room=self.width + 16)

    def to_x(self, values: Floats) -> Floats:
        return self.left + self.width * (values - self._x_range[0]) / (self._x_range[1] - self._x_range[0])

    def draw_y_axis(self, values: Floats, unit: str) -> VerticalScale:
        """Draw a grid that covers `values`, and return its scale."""
        scale = VerticalScale.from_extremes(values, values, self.top, self.height, zero=unit != "dBm")
        scale.draw(self._scene, self.left, self.width, unit)
        return scale

    def draw_x_axis(self, unit: str, logarithmic: bool = False) -> None:
        scene = self._scene
        bottom = self.top + self.height
        ticks, step = compute_round_ticks(
            *self._x_range, self.width / (72 if unit in ("W", "J", "Wh", "mAh", "s") else 56)
        )
        if logarithmic:
            ticks = ticks[ticks == np.rint(ticks)]
        ticks = ticks[:: math.ceil(len(ticks) * 60 / self.width) or 1]
        scene.add_boxes(scene.colours.muted, np.rint(self.to_x(ticks)), bottom, 1, 4)
        for value, x in zip(ticks.tolist(), self.to_x(ticks).tolist(), strict=True):
            text = format_tick(10**value, 0, unit) if logarithmic else format_tick(value, step, unit)
            scene.add_text(
                scene.colours.muted, min(x, scene.width - 3.6 * len(text)), bottom + 12, text, "middle"
            )


def _build_subplot(scene: Scene, index: int, plot_count: int, x_range: tuple[float, float]) -> Axes:
    """Return plot `index` of `plot_count` side by side."""
    cell_width = scene.width // plot_count
    return Axes(scene, (index * cell_width, (index + 1) * cell_width), x_range)


def _draw_bars(
    scene: Scene,
    index: int,
    plot_count: int,
    title: str,
    edges: Floats,
    heights: Floats,
    units: tuple[str, str],
) -> None:
    logarithmic = len(edges) > 2 and edges[-1] - edges[-2] > 2 * (edges[1] - edges[0])
    if logarithmic:
        edges = np.log10(edges)
    axes = _build_subplot(scene, index, plot_count, (edges[0], edges[-1]))
    x = np.rint(axes.to_x(edges))
    y = np.rint(axes.draw_y_axis(heights, units[1]).to_y(heights))
    bar_height = np.maximum(_TITLE_PX + axes.height - y, 2) * (heights > 0)
    width = np.maximum(np.diff(x) - 1, 1)
    scene.add_boxes(
        scene.colours.get_series_colour(index),
        x[:-1],
        _TITLE_PX + axes.height - bar_height,
        width,
        bar_height,
    )
    axes.draw_title(title)
    axes.draw_x_axis(units[0], logarithmic)


def draw_trace(title: str, edges_s: Floats, pieces: SegmentStatistics, unit: str, scene: Scene) -> None:
    axes = _build_subplot(scene, 0, 1, (0, edges_s[-1] or 1))
    scale = axes.draw_y_axis(np.r_[pieces.minimum, pieces.maximum], unit)
    x = axes.to_x(edges_s[:-1])
    bin_starts = np.arange(axes.width) * len(x) // axes.width
    highest = np.fmax.reduceat(pieces.maximum, bin_starts)
    lowest = np.fmin.reduceat(pieces.minimum, bin_starts)
    scene.add_columns(
        scene.colours.blend_with_panel(scene.colours.get_series_colour(0), 0.3),
        axes.left,
        scale.to_y(highest),
        scale.to_y(lowest),
    )
    scene.add_line(scene.colours.get_series_colour(0), x, scale.to_y(pieces.mean))
    axes.draw_title(title)
    axes.draw_x_axis("s")


def draw_histogram(table: Table, scene: Scene) -> None:
    rails = list(dict.fromkeys(table.column("rail")))[:4]
    for index, rail in enumerate(rails):
        low, high, fraction = np.array(
            [(row["low_w"], row["high_w"], row["part"]) for row in table if row["rail"] == rail]
        ).T
        _draw_bars(
            scene,
            index,
            len(rails),
            f"{rail}: time at each power",
            np.r_[low, high[-1]],
            100 * fraction,
            ("W", "%"),
        )


def draw_spread(calls: Table, scene: Scene) -> None:
    """Draw a histogram of the energy of `calls`, or with no meter of their duration."""
    for name, quantity, unit in (
        (f"energy_{calls.unit.lower()}", "energy", calls.unit),
        ("duration_s", "duration", "s"),
    ):
        values = np.array(calls.column(name), float)
        values = values[~np.isnan(values)]
        if len(values):
            low = values.min()
            high = values.max()
            magnitude = abs(values.max())
            if high - low < 1e-6 * magnitude:  # or else the bars would show rounding errors
                values = np.full_like(values, high)
                low -= 0.05 * magnitude
                high += 0.05 * magnitude
            edges = compute_bin_edges(low, high, min(8 + len(values) // 5, 40))
            counts = np.histogram(values.clip(edges[0], edges[-1]), edges)[0].astype(float)
            _draw_bars(
                scene,
                0,
                1,
                f"Median {Column(name, quantity, unit=unit).format_cell(float(np.median(values)))}: "
                f"calls of {calls.column('name')[0][:24]}",
                edges,
                counts,
                (unit, ""),
            )
            return


def draw_sweep(table: Table, scene: Scene) -> None:
    """Draw a sweep's figures against attenuation. Disconnected steps are red."""
    if not len(table):
        return
    colours = scene.colours
    applied_db = np.array(table.column("attenuation_db"), float)
    half_db = np.diff(np.unique(applied_db)).min(initial=10) / 2
    disconnected_db = applied_db[[Flag.DISCONNECTED in parse_flags(flags) for flags in table.column("flags")]]
    for index, columns in enumerate(_find_sweep_columns(table)):
        axes = _build_subplot(
            scene, index, len(PLOTS), (applied_db.min() - half_db, applied_db.max() + half_db)
        )
        left = np.rint(axes.to_x(disconnected_db - half_db))
        right = np.rint(axes.to_x(disconnected_db + half_db))
        for fill, height in ((colours.bad_fill, axes.height), (colours.bad, 3)):
            scene.add_boxes(fill, left, _TITLE_PX, right - left, height)
        values = np.array([[row[column] for row in table.rows] for column in columns], float)
        scale = axes.draw_y_axis(values.ravel(), table.columns[columns[0]].unit)
        x = axes.to_x(applied_db)
        for series, y in enumerate(scale.to_y(values)):
            scene.add_line(colours.get_series_colour(series), x, y)
            is_known = ~np.isnan(y)
            scene.add_boxes(
                colours.get_series_colour(series), np.rint(x[is_known]) - 2, np.rint(y[is_known]) - 2, 5, 5
            )
        scene.add_legend(
            axes.left - 14,
            10,
            [
                (colours.get_series_colour(series_index), table.columns[column].title)
                for series_index, column in enumerate(columns)
            ],
        )
        axes.draw_x_axis("dB")


def _find_sweep_columns(table: Table) -> Iterator[list[int]]:
    for names in PLOTS:
        yield [table.names.index(name.replace("_j", f"_{table.unit.lower()}")) for name in names]
