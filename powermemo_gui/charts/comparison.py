"""Two sides on shared axes: power over time, energy so far, each run's total, and range sweeps."""

from collections.abc import Sequence

import numpy as np

from powermemo_gui.analysis.comparison.comparison import QUANTITIES, Comparison, ComparisonSide
from powermemo_gui.analysis.comparison.run_summary import RunSummary
from powermemo_gui.analysis.comparison.welch import compute_interval_half_width, compute_moments
from powermemo_gui.analysis.tables.sweep import COLUMNS, PLOTS
from powermemo_gui.charts.scales import VerticalScale
from powermemo_gui.charts.scene import Scene
from powermemo_gui.charts.small import Axes
from powermemo_gui.core.arrays import Floats, divide_or_nan

_MAX_LANES = 4
_LEGEND_PX = 20


def get_max_duration_s(comparison: Comparison) -> float:
    return max(float(side.get_totals("duration").max()) for side in (comparison.before, comparison.after))


def build_power_axes(comparison: Comparison, scene: Scene) -> Axes:
    return Axes(scene, (0, round(scene.width * 0.56)), (0, get_max_duration_s(comparison)), _LEGEND_PX)


def draw_overlay(comparison: Comparison, quantity: str, scene: Scene) -> None:
    """Draw power, cumulative energy and totals. A line is a side's mean, and its band the runs' range."""
    sides = comparison.before, comparison.after
    _draw_legend(comparison, scene)
    axes = build_power_axes(comparison, scene)
    edges_s = np.linspace(0, get_max_duration_s(comparison), axes.width + 1)
    rails = list(dict.fromkeys(rail for side in sides for run in side.runs for rail in run.traces))
    shown = rails[: min(_MAX_LANES, max(axes.height // 50, 1))]
    omitted_note = f"; {len(rails) - len(shown)} more rails are not shown" if len(shown) < len(rails) else ""
    axes.draw_title(
        f"Power{omitted_note}" if rails else "No meter was recorded, so there is no power to show"
    )
    axes.draw_x_axis("s")
    for index, rail in enumerate(shown):
        lane_px = axes.height // len(shown)
        top = axes.top + index * lane_px
        power_w = [np.array([_compute_power_w(run, rail, edges_s) for run in side.runs]) for side in sides]
        gap_px = 6 if index else 0
        _draw_bands(scene, axes, power_w, top + gap_px, lane_px - gap_px, "W")
        scene.add_text(scene.colours.text, axes.left + axes.width - 2, top + 12, rail, "end", 200, bold=True)

    middle = round(scene.width * 0.8)
    if rails:
        axes = Axes(scene, (axes.left + axes.width + 16, middle), (0, edges_s[-1]), _LEGEND_PX)
        times_s = np.linspace(0, edges_s[-1], axes.width)
        cumulative_j = [
            np.array([_compute_cumulative_energy_j(run, times_s) for run in side.runs]) for side in sides
        ]
        _draw_bands(scene, axes, cumulative_j, axes.top, axes.height, "J")
        axes.draw_title("Energy so far")
        axes.draw_x_axis("s")
    title, unit = QUANTITIES[quantity]
    totals = list(zip(("before", "after"), (side.get_totals(quantity) for side in sides), strict=True))
    draw_dots(totals, f"{title} of each run", unit, scene, (middle, scene.width), _LEGEND_PX)


def draw_variants(comparisons: Sequence[Comparison], quantity: str, scene: Scene) -> None:
    sides = [comparisons[0].before, *(comparison.after for comparison in comparisons)]
    title, unit = QUANTITIES[quantity]
    totals = [(side.group.name, side.get_totals(quantity)) for side in sides]
    draw_dots(totals, f"{title} of each run ({comparisons[0].source or 'no meter'})", unit, scene)


def draw_dots(
    groups: Sequence[tuple[str, Floats]],
    title: str,
    unit: str,
    scene: Scene,
    between: tuple[int, int] | None = None,
    top: int = 0,
) -> None:
    """Draw a dot for each run, in order, over each group's mean and its 95% interval."""
    axes = Axes(scene, between or (0, scene.width), (0, len(groups)), top)
    axes.draw_title(title)
    all_values = np.concatenate([values for _, values in groups])
    if np.isnan(all_values).all():
        return
    bars = []
    for _, values in groups:
        count, mean, variance = compute_moments(values[None])
        bars.append(mean + compute_interval_half_width(count, variance) * [-1, 1])
    # Two runs have an interval so wide that it would flatten the dots.
    spread = np.nanmax(all_values) - np.nanmin(all_values) or abs(np.nanmax(all_values)) / 100
    clipped_bars = np.concatenate(bars).clip(np.nanmin(all_values) - spread, np.nanmax(all_values) + spread)
    shown = np.r_[all_values, clipped_bars, np.nanmin(all_values) + spread / 2 * np.array([-0.1, 0.1])]
    scale = VerticalScale.from_extremes(shown, shown, axes.top, axes.height, zero=False)
    scale.draw(scene, axes.left, axes.width, unit)
    slot_width = axes.width / len(groups)
    for index, ((name, values), bar) in enumerate(zip(groups, bars, strict=True)):
        colour = scene.colours.get_series_colour(index)
        left = axes.left + slot_width * (index + 0.15)
        if not np.isnan(bar).any():
            low, high = np.rint(scale.to_y(bar.clip(scale.low, scale.high)))
            scene.add_boxes(
                scene.colours.blend_with_panel(colour, 0.22),
                round(left),
                high,
                round(slot_width * 0.7),
                low - high + 1,
            )
            scene.add_boxes(
                colour, round(left), np.rint(scale.to_y(bar.mean(keepdims=True))), round(slot_width * 0.7), 1
            )
        x = left + slot_width * 0.7 * (np.arange(len(values)) + 0.5) / max(len(values), 1)
        _draw_marks(scene, colour, x, scale.to_y(values))
        if slot_width >= 21:
            scene.add_text(
                scene.colours.muted,
                left + slot_width * 0.35,
                axes.top + axes.height + 12,
                name,
                "middle",
                slot_width,
            )


def draw_sweeps(comparison: Comparison, scene: Scene) -> None:
    """Draw each side's mean against attenuation, with a bar from its lowest run to its highest."""
    _draw_legend(comparison, scene)
    steps = [
        [row for run in side.runs for row in run.sweep or ()]
        for side in (comparison.before, comparison.after)
    ]
    applied_db = np.unique([row["attenuation_db"] for rows in steps for row in rows])
    if not len(applied_db):
        return
    half_db = np.diff(applied_db).min(initial=10) / 2
    cell_width = scene.width // len(PLOTS)
    for index, (name, *_) in enumerate(PLOTS):
        column = next(column for column in COLUMNS if column.name == name)
        x_range = applied_db[0] - half_db, applied_db[-1] + half_db
        axes = Axes(scene, (index * cell_width, (index + 1) * cell_width), x_range, _LEGEND_PX)
        values = [
            np.array([(row["attenuation_db"], row[name]) for row in rows], float).reshape(-1, 2)
            for rows in steps
        ]
        scale = axes.draw_y_axis(np.concatenate(values)[:, 1], column.unit)
        for series, pairs in enumerate(values):
            side_db = np.unique(pairs[:, 0])
            colour = scene.colours.get_series_colour(series)
            if len(side_db):
                low, mean, high = _compute_band(np.where(pairs[:, :1] == side_db, pairs[:, 1:], np.nan))
                x = axes.to_x(side_db)
                is_known = ~np.isnan(mean)
                top = np.rint(scale.to_y(high[is_known]))
                bottom = np.rint(scale.to_y(low[is_known]))
                scene.add_boxes(colour, np.rint(x[is_known]), top, 1, bottom - top)
                scene.add_line(colour, x, scale.to_y(mean))
                _draw_marks(scene, colour, x, scale.to_y(mean), 4 - 2 * series)  # one shows around the other
        axes.draw_title(column.title)
        axes.draw_x_axis("dB")


def _draw_legend(comparison: Comparison, scene: Scene) -> None:
    sides: tuple[tuple[str, ComparisonSide], ...] = ("Before", comparison.before), ("After", comparison.after)
    x = 8.0
    for index, (side_name, side) in enumerate(sides):
        text = f"{side_name}: {side.title}"
        slot_width = scene.width * 0.35
        scene.add_boxes(scene.colours.get_series_colour(index), x, 5, 10, 10)
        scene.add_text(scene.colours.text, x + 14, 10, text, room=slot_width)
        x += min(7 * len(text), slot_width) + 30
    scene.add_text(scene.colours.muted, scene.width - 16, 10, comparison.source or "", "end")


def _draw_marks(scene: Scene, colour: str, x: Floats, y: Floats, radius: int = 2) -> None:
    is_known = ~np.isnan(y)
    scene.add_boxes(
        colour, np.rint(x[is_known]) - radius, np.rint(y[is_known]) - radius, 2 * radius + 1, 2 * radius + 1
    )


def _draw_bands(scene: Scene, axes: Axes, sides: list[Floats], top: int, height: int, unit: str) -> None:
    """Draw the range and mean of each of `sides`, a matrix of runs by pixels."""
    bands = [_compute_band(side) for side in sides]
    all_values = np.concatenate([curve for band in bands for curve in band])
    scale = VerticalScale.from_extremes(all_values, all_values, top, height)
    scale.draw(scene, axes.left, axes.width, unit)
    for index, (low, _, high) in enumerate(bands):
        scene.add_columns(
            scene.colours.blend_with_panel(scene.colours.get_series_colour(index), 0.2),
            axes.left,
            scale.to_y(high),
            scale.to_y(low),
        )
    lows, _, highs = zip(*bands, strict=True)
    overlap = scale.to_y(np.minimum(*highs)), scale.to_y(np.maximum(*lows))
    scene.add_columns(scene.colours.blend_with_panel(scene.colours.muted, 0.22), axes.left, *overlap)
    for index, (_, mean, _) in enumerate(bands):
        scene.add_line(
            scene.colours.get_series_colour(index),
            np.arange(len(mean), dtype=float) + axes.left,
            scale.to_y(mean),
        )


def _compute_band(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the minimum, mean and maximum of each column, ignoring NaN."""
    return np.fmin.reduce(values), compute_moments(values.T)[1], np.fmax.reduce(values)


def _interpolate_cumulative(run: RunSummary, values: Floats, times_s: Floats) -> Floats:
    return np.interp(times_s, np.linspace(0, run.total.duration_s, len(values)), values)


def _compute_power_w(run: RunSummary, rail: str, edges_s: Floats) -> Floats:
    """Return the mean power between `edges_s`, or NaN where half or more was not measured."""
    if rail not in run.traces:
        return np.full(len(edges_s) - 1, np.nan)
    energy_j, measured_s = (
        np.diff(_interpolate_cumulative(run, cumulative, edges_s)) for cumulative in run.traces[rail]
    )
    return divide_or_nan(energy_j, measured_s * (measured_s > np.diff(edges_s) / 2))


def _compute_cumulative_energy_j(run: RunSummary, times_s: Floats) -> Floats:
    outermost = [
        row["rail"] for row in run.rails if row["rail"] in run.traces and row["parent"] not in run.traces
    ]
    if not outermost:
        return np.full(len(times_s), np.nan)
    return _interpolate_cumulative(run, np.sum([run.traces[rail].energy_j for rail in outermost], 0), times_s)
