"""Counters as lanes of the timeline, and as scatter plots against power and energy."""

from collections.abc import Iterator, Sequence

import numpy as np

from powermemo_gui.analysis.counters.correlation import RESPONSE_COLUMNS, LinearFit, Scatter
from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.analysis.counters.metrics import BANDWIDTH, CONTROLLER, ColumnSeries, MetricColumn
from powermemo_gui.charts.lanes import Lane, LaneGeometry, compute_step_extremes
from powermemo_gui.charts.scales import GUTTER_PX, VerticalScale
from powermemo_gui.charts.scene import Scene, compute_round_ticks
from powermemo_gui.charts.small import Axes
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.spans import merge_spans, overlaps_bins
from powermemo_gui.core.table import FRACTION, Column, Table
from powermemo_gui.core.units import format_tick

METRICS_KIND = "Counter metrics"
MEMORY_KIND = "Memory bandwidth"
RATES_KIND = "Counter rates"
GAUGES_KIND = "Temperature and clocks"
MAX_LANES = 16
_LABELS_PX = 70
_TITLE_PX = 26
_AXIS_PX = 38


class MetricLane(Lane):
    """A value for each interval, which is shaded where it is over the `budget`."""

    height = 40
    stretch = 2
    space_above = 5
    title_px = GUTTER_PX - 4

    def __init__(
        self, kind: str, analysis: IntervalAnalysis, series: ColumnSeries, budget: float = np.nan
    ) -> None:
        self.kind = kind
        self.title = series.column.title
        self._column = series.column
        self._budget = budget
        periods_s = np.column_stack([analysis.start_s, analysis.end_s])
        self._over_s = merge_spans([periods_s[series.values > budget]])
        # Between two intervals there is a pause, or else no time at all.
        time_s = periods_s.ravel()
        values = np.column_stack([series.values, np.nan * series.values]).ravel()
        has_duration = np.diff(time_s, append=np.inf) > 0
        self._time_s = time_s[has_duration]
        self._values = np.r_[np.nan, values[has_duration]]

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        colours = scene.colours
        (view, top, height, _) = geometry
        low, high = compute_step_extremes(self._time_s, self._values, view.edges_s)
        from_zero = self.kind != GAUGES_KIND
        scale = VerticalScale.from_extremes(low, np.r_[high, self._budget], top, height, zero=from_zero)
        scene.add_boxes(colours.stripe, GUTTER_PX, top, view.width, height)
        scene.add_shading(colours.bad_fill, GUTTER_PX, overlaps_bins(self._over_s, view.edges_s), top, height)
        colour = colours.get_series_colour(
            (METRICS_KIND, RATES_KIND, MEMORY_KIND, GAUGES_KIND).index(self.kind)
        )
        if from_zero:
            scene.add_columns(
                colours.blend_with_panel(colour, 0.2), GUTTER_PX, scale.to_y(low), scale.to_y(0 * low)
            )
        scene.add_columns(colour, GUTTER_PX, scale.to_y(high), scale.to_y(low) + 1)
        if not np.isnan(self._budget):
            scene.add_boxes(
                colours.bad, GUTTER_PX, np.rint(scale.to_y(np.array([self._budget]))), view.width, 1
            )
        minimum = np.fmin.reduce(low)
        maximum = np.fmax.reduce(high)
        minimum, maximum = (
            (min(minimum, 0), np.fmax(maximum, self._budget)) if from_zero else (minimum, maximum)
        )
        if np.isnan(minimum):
            return
        for value, y in {minimum: top + height - 6, maximum: top + 6}.items():
            scene.add_text(colours.muted, GUTTER_PX - 5, y, self._column.format_cell(float(value)), "end")

    def describe(self, start_s: float, end_s: float) -> str:
        value = float(self._values[self._time_s.searchsorted(start_s, "right")])
        text = "not known" if np.isnan(value) else self._column.format_cell(value)
        return text + (", over its budget" if value > self._budget else "")


def generate_counter_lanes(analysis: IntervalAnalysis) -> Iterator[MetricLane]:
    """Yield the lanes of bandwidth, budgets, metrics, rates and gauges. CPI is omitted, as IPC's inverse."""
    memory = [series for series in analysis.derived if series.column.name in (BANDWIDTH, CONTROLLER)]
    yield from (MetricLane(MEMORY_KIND, analysis, memory_series) for memory_series in memory)
    yield from _generate_budget_lanes(analysis) if analysis.options.budgets else ()
    for derived_series in analysis.derived:
        if derived_series.column.name not in ("cpi", BANDWIDTH, CONTROLLER):
            yield MetricLane(METRICS_KIND, analysis, derived_series)
    for (column, _), rate in list(zip(analysis.counts, analysis.rates, strict=True))[:MAX_LANES]:
        yield MetricLane(
            RATES_KIND, analysis, ColumnSeries(MetricColumn(column.name, f"{column.title}/s"), rate)
        )
    yield from (MetricLane(GAUGES_KIND, analysis, gauge) for gauge in analysis.gauges[:MAX_LANES])


def _generate_budget_lanes(analysis: IntervalAnalysis) -> Iterator[MetricLane]:
    """Yield lanes for the processes with the highest peak usage of their budgets."""
    usage = analysis.usage
    log = analysis.context.log
    peak_usage = np.zeros(len(log.tid))
    np.fmax.at(peak_usage, usage.process, usage.bytes_per_s / usage.budget_bytes_per_s)
    for task in np.argsort(-peak_usage)[: min(np.count_nonzero(peak_usage), MAX_LANES // 4)].tolist():
        values = np.zeros(len(analysis.interval_indices))
        is_task = usage.process == task
        values[usage.interval[is_task]] = usage.bytes_per_s[is_task]
        column = Column(BANDWIDTH, f"{log.get_task_name(task)} ({log.tid[task]})", unit="B/s")
        yield MetricLane(
            MEMORY_KIND, analysis, ColumnSeries(column, values), float(analysis.budget_bytes_per_s[task])
        )


def draw_scatters(scatters: Sequence[Scatter], scene: Scene, across: int = 1) -> None:
    """Plot each metric against power and against energy, with `across` metrics in a row."""
    width = scene.width // (2 * across)
    height = scene.height // max(-(-len(scatters) // across), 1)
    for index, (metric, fits) in enumerate(scatters):
        for side, (against, fit) in enumerate(zip(RESPONSE_COLUMNS, fits, strict=True)):
            box = (index % across * 2 + side) * width, index // across * height, width, height
            _draw_scatter(scene, box, metric, against, fit, scene.colours.get_series_colour(side))


def _draw_scatter(
    scene: Scene, box: tuple[int, int, int, int], metric: Column, against: Column, fit: LinearFit, colour: str
) -> None:
    left = box[0] + _LABELS_PX
    top = box[1] + _TITLE_PX
    colours = scene.colours
    width = max(box[2] - _LABELS_PX - 24, 10)
    height = max(box[3] - _TITLE_PX - _AXIS_PX, 10)
    r2 = "no R²" if np.isnan(fit.r2) else f"R² = {fit.r2:.3f}"
    scene.add_text(
        colours.text, left, top - 13, f"{against.title}: {r2}, {len(fit.x):,} intervals", bold=True
    )
    scene.add_text(colours.text, left + width / 2, top + height + 28, metric.title, "middle", room=width)
    if not len(fit.x):
        return
    scale = VerticalScale.from_extremes(fit.y, fit.y, top, height, zero=False)
    scale.draw(scene, left, width, against.unit)
    padding = 0.04 * (np.ptp(fit.x) if not np.isnan(fit.r2) else abs(fit.x).max()) or 1
    low = fit.x.min() - padding
    high = fit.x.max() + padding

    def to_x(values: Floats) -> Floats:
        return np.rint(left + width * (values - low) / (high - low))

    ticks, step = compute_round_ticks(low, high, width / 90)
    scene.add_boxes(colours.muted, to_x(ticks), top + height, 1, 4)
    for value, tick_x in zip(ticks.tolist(), to_x(ticks).tolist(), strict=True):
        scene.add_text(
            colours.muted, tick_x, top + height + 12, _format_tick_label(value, step, metric), "middle"
        )
    # An hour of intervals has far more points than the plot has pixels.
    dot_x, dot_y = np.divmod(np.unique(to_x(fit.x) * 2**16 + np.rint(scale.to_y(fit.y))), 2**16)
    size = 4 if len(fit.x) < 2000 else 2
    scene.add_boxes(colours.blend_with_panel(colour, 0.75), dot_x - size // 2, dot_y - size // 2, size, size)
    if not np.isnan(fit.r2):
        line_x = np.linspace(fit.x.min(), fit.x.max(), 50)
        line = fit.y.mean() + fit.slope * (line_x - fit.x.mean())
        is_inside = (line >= scale.low) & (line <= scale.high)
        if is_inside.any():
            scene.add_line(
                colours.text, to_x(line_x[is_inside][[0, -1]]), scale.to_y(line[is_inside][[0, -1]])
            )


def _format_tick_label(value: float, step: float, metric: Column) -> str:
    if metric.unit == FRACTION:
        return format_tick(100 * value, 100 * step, "%")
    if metric.unit == "°C" or (not metric.unit and not 1e4 <= abs(value) < 1e15):
        return f"{value if abs(value) > step / 1e3 else 0.0:.6g} {metric.unit}".strip()
    return format_tick(value, 0, metric.unit) if metric.unit != "s" else format_tick(value, step, "s")


def draw_live(history: Sequence[tuple[float, Table]], scene: Scene) -> None:
    """Plot the total bandwidth and the top processes from the live tables in `history`. Now is 0 s."""
    if not history:
        return
    time_s = np.array([moment_s - history[-1][0] for moment_s, _ in history])
    lines = dict[tuple[bool, str], Floats]()
    for moment, (_, table) in enumerate(history):
        for scope, pid, name, rate in table.rows:
            if scope != "cpu":
                key = scope == "process", f"{name} ({pid})" if pid else str(name)
                lines.setdefault(key, np.zeros(len(history)))[moment] = np.nan if rate is None else rate
    shown = sorted(lines, key=lambda key: (key[0], -np.nansum(lines[key])))[: len(scene.colours.series)]
    axes = Axes(scene, (0, scene.width), (min(time_s[0], -10), 0))
    scale = axes.draw_y_axis(np.concatenate([lines[key] for key in shown]), "B/s")
    for index, key in enumerate(shown):
        scene.add_line(scene.colours.get_series_colour(index), axes.to_x(time_s), scale.to_y(lines[key]))
    scene.add_legend(
        axes.left,
        10,
        [
            (scene.colours.get_series_colour(series_index), name)
            for series_index, (_, name) in enumerate(shown)
        ],
    )
    axes.draw_x_axis("s")
