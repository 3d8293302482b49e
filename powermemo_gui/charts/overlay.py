"""A rail's signal with the log's activity laid over it, to judge an alignment by eye."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.alignment.load import Load, build_cpu_load
from powermemo_gui.analysis.alignment.maps import build_transform, get_first_clock_pair, list_cpu_signals
from powermemo_gui.charts.scales import VerticalScale
from powermemo_gui.charts.scene import Scene, compute_round_ticks
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.clocks import ClockMap, TimeTransform
from powermemo_gui.core.units import format_tick
from powermemo_gui.runfile.envelope import compute_envelope
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.signal import Signal

_LABELS_PX = 70
_MARGIN_PX = 24
_TITLE_PX = 24
_AXIS_PX = 22
# Each close-up is around the edge at this fraction of all edges.
_CLOSE_UPS = {"Early": 0.03, "Middle": 0.5, "Late": 0.97}
_CORRELATION_BINS = 2000


@dataclass(frozen=True)
class _Panel:
    """It shows `length_s` from `start_s`, and its axis counts from `zero_s`."""

    title: str
    left_px: int
    top_px: int
    width_px: int
    start_s: float
    length_s: float
    zero_s: float


class AlignmentOverlay:
    """Of the first log and the first meter. Times are those of the meter, from its first sample.

    Of several rails it shows the one that follows the activity best under the run's stored alignment.
    """

    def __init__(self, run: RunFile) -> None:
        log, stream = get_first_clock_pair(run)
        activity = run.read_boot_activity(log.boot)
        self._log_clock = log.boot.clock
        self._stream = stream
        self._span_ns = log.get_logged_range_ns() or (0, 0)
        signals = list_cpu_signals(run, stream)
        cpu_sets = {rail.cpus for rail, _ in signals}
        loads = {cpus: build_cpu_load(activity, self._span_ns, cpus) for cpus in cpu_sets}
        transform = self._build_transform(run.clock_maps)
        index = 0
        if transform and len(signals) > 1:
            index = int(
                np.argmax([_correlate(signal, loads[rail.cpus], transform) for rail, signal in signals])
            )
        self._rail, self._signal = signals[index]
        self._load = loads[self._rail.cpus]
        self.close_s = max(60 * stream.period_s, 0.002)

    def draw(self, maps: Sequence[ClockMap], close_s: float, scene: Scene) -> None:
        """Draw the whole run above, and below it `close_s` around three edges."""
        transform = self._build_transform(maps)
        if not transform:
            return
        for panel in self._list_panels(transform, close_s, scene):
            self._draw_panel(panel, transform, scene)
        entries = [
            (scene.colours.get_series_colour(0), self._rail.name),
            (scene.colours.get_series_colour(1), "Activity, scaled"),
        ]
        scene.add_legend(max(scene.width - 360, 300), 12, entries)

    def _build_transform(self, maps: Sequence[ClockMap]) -> TimeTransform | None:
        return build_transform(
            maps, self._log_clock, self._span_ns[0], self._stream.clock, self._stream.origin_ns
        )

    def _list_panels(self, transform: TimeTransform, close_s: float, scene: Scene) -> list[_Panel]:
        start_s, end_s = self._signal.get_local_extent_s()
        title = "Whole run"
        if self._stream.source != "measured":
            title += f" ({self._stream.source})"
        panels = [_Panel(title, 0, 0, scene.width, start_s, end_s - start_s, start_s)]
        edges_s = transform.to_run_time(self._load.time_s[self._load.steps != 0])
        edges_s = edges_s[(edges_s > start_s) & (edges_s < end_s)]
        if not len(edges_s):
            return panels
        width_px = scene.width // len(_CLOSE_UPS)
        top_px = scene.height // 2
        for index, (name, fraction) in enumerate(_CLOSE_UPS.items()):
            edge_s = float(edges_s[int(fraction * len(edges_s))])
            title = f"{name}: around {edge_s - start_s:.4f} s"
            panels.append(
                _Panel(title, index * width_px, top_px, width_px, edge_s - close_s / 2, close_s, edge_s)
            )
        return panels

    def _draw_panel(self, panel: _Panel, transform: TimeTransform, scene: Scene) -> None:
        left_px = panel.left_px + _LABELS_PX
        width_px = max(panel.width_px - _LABELS_PX - _MARGIN_PX, 10)
        height_px = max(scene.height // 2 - _TITLE_PX - _AXIS_PX, 10)
        edges_s = np.linspace(panel.start_s, panel.start_s + panel.length_s, width_px + 1)
        power, activity = _compute_means(self._signal, self._load, transform, edges_s)
        scale = VerticalScale.from_extremes(power, power, panel.top_px + _TITLE_PX, height_px, zero=False)
        scale.draw(scene, left_px, width_px, "W" if self._rail.power else "A")
        x_px = left_px + np.arange(float(width_px))
        scene.add_line(scene.colours.get_series_colour(0), x_px, scale.to_y(power))
        scene.add_line(scene.colours.get_series_colour(1), x_px, scale.to_y(_rescale(activity, power)))
        scene.add_text(scene.colours.text, left_px, panel.top_px + 12, panel.title, room=width_px + 20)

        axis_px = panel.top_px + _TITLE_PX + height_px
        first_s = panel.start_s - panel.zero_s
        ticks_s, step_s = compute_round_ticks(first_s, first_s + panel.length_s, width_px / 80)
        for tick_s in ticks_s.tolist():
            tick_px = round(left_px + width_px * (tick_s - first_s) / panel.length_s)
            label = format_tick(round(tick_s, 12), 0 if panel.top_px else step_s, "s")
            scene.add_boxes(scene.colours.muted, tick_px, axis_px, 1, 4)
            scene.add_text(scene.colours.muted, tick_px, axis_px + 12, label, "middle")


def _compute_means(
    signal: Signal, load: Load, transform: TimeTransform, edges_s: Floats
) -> tuple[Floats, Floats]:
    """Return the means of `signal` and `load` between `edges_s`, or NaN outside their recordings.

    A bin within one sample has the load's mean over that sample, which is all that a slow meter can show.
    """
    cuts_s, pieces = compute_envelope(signal, edges_s)
    starts_s = cuts_s[:-1]
    ends_s = cuts_s[1:]
    samples = signal.samples
    if edges_s[1] - edges_s[0] < samples.stream.period_s:
        rows = samples.timebase.find_positions((starts_s + ends_s) / 2, samples.row_count).astype(np.int64)
        starts_s, ends_s = samples.timebase.get_bounds_s(rows.clip(max=samples.row_count - 1))
    starts_s = transform.to_local_time(starts_s)
    ends_s = transform.to_local_time(ends_s)
    activity = (load.integrate_level(ends_s) - load.integrate_level(starts_s)) / np.maximum(
        ends_s - starts_s, 1e-12
    )
    is_known = (starts_s >= 0) & (ends_s <= load.length_s) & np.isfinite(pieces.mean)
    return pieces.mean, np.where(is_known, activity, np.nan)


def _correlate(signal: Signal, load: Load, transform: TimeTransform) -> float:
    """Return the correlation coefficient of `signal` and `load`, or 0 if either is constant."""
    start_s, end_s = signal.get_local_extent_s()
    power, activity = _compute_means(
        signal, load, transform, np.linspace(start_s, end_s, _CORRELATION_BINS + 1)
    )
    is_known = np.isfinite(activity)
    if not (is_known.any() and np.ptp(power[is_known]) and np.ptp(activity[is_known])):
        return 0.0
    return float(np.corrcoef(power[is_known], activity[is_known])[0, 1])


def _rescale(values: Floats, reference: Floats) -> Floats:
    """Return `values` with the lowest and highest value of `reference`."""
    lowest = np.fmin.reduce(values)
    value_range = np.fmax.reduce(values) - lowest
    reference_lowest = np.fmin.reduce(reference)
    reference_range = np.fmax.reduce(reference) - reference_lowest
    gain = reference_range / value_range if value_range > 1e-3 else 0
    return reference_lowest + (values - lowest) * gain
