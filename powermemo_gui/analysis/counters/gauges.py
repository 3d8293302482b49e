"""Temperature, frequency and voltage, as means between arbitrary edges."""

import re
from collections.abc import Sequence

import numpy as np

from powermemo_gui.analysis.counters.metrics import ColumnSeries, MetricColumn
from powermemo_gui.analysis.counters.readings import Gauge
from powermemo_gui.core.arrays import Floats, divide_or_nan
from powermemo_gui.core.counter_records import GaugeKind
from powermemo_gui.core.table import Column

_UNITS = {GaugeKind.TEMPERATURE: "°C", GaugeKind.FREQUENCY: "Hz", GaugeKind.VOLTAGE: "V"}


class GaugeColumns:
    """A column for each sensor. Readings are a zero-order hold; the last holds for the median step."""

    def __init__(self, gauges: Sequence[Gauge]) -> None:
        # A sensor has one gauge in each boot.
        gauges_by_sensor: dict[tuple[GaugeKind, str], list[Gauge]] = {}
        for gauge in gauges:
            gauges_by_sensor.setdefault((gauge.kind, gauge.name), []).append(gauge)
        self._gauges_by_column: dict[Column, list[Gauge]] = {}
        for index, ((kind, name), sensor_gauges) in enumerate(gauges_by_sensor.items()):
            peer_names = [peer_name for peer_kind, peer_name in gauges_by_sensor if peer_kind == kind]
            self._gauges_by_column[_make_column(kind, name, index, peer_names)] = sensor_gauges
        self.names = [column.name for column in self._gauges_by_column]

    def compute_means(self, edges_s: Floats) -> list[ColumnSeries]:
        """Return each sensor's time-weighted mean in each bin."""
        return [
            ColumnSeries(
                column, divide_or_nan(*np.sum([_integrate_gauge(gauge, edges_s) for gauge in gauges], 0))
            )
            for column, gauges in self._gauges_by_column.items()
        ]


def _make_column(kind: GaugeKind, name: str, index: int, peer_names: list[str]) -> Column:
    """Return a sensor's column, named with as much as distinguishes it among the sensors of its kind."""
    quantity = kind.name.lower()
    slugs = {peer_name: re.sub(r"\W+", "_", peer_name).lower() for peer_name in peer_names}
    parts = [quantity]
    title = quantity.title()
    if len(slugs) > 1:
        parts.append(slugs[name])
        title = f"CPU {name}" if kind == GaugeKind.FREQUENCY else name
    if list(slugs.values()).count(slugs[name]) > 1:
        parts.append(str(index))
    parts.append(_UNITS[kind].strip("°").lower())
    return MetricColumn("_".join(parts), title, unit=_UNITS[kind], meaning=name)


def _integrate_gauge(gauge: Gauge, edges_s: Floats) -> tuple[Floats, Floats]:
    """Return the integral in each bin, and the time that it covers."""
    steps_s = np.diff(gauge.time_s)
    time_s = np.r_[gauge.time_s, gauge.time_s[-1] + (np.median(steps_s) if len(steps_s) else 0)]
    # Relative to the first value, since rounding in hours of sums would make a steady value seem to vary.
    cumulative = np.r_[0, np.cumsum((gauge.value - gauge.value[0]) * np.diff(time_s))]
    covered_time_s = np.diff(edges_s.clip(time_s[0], time_s[-1]))
    covered_time_s[covered_time_s < 1e-9] = 0
    return np.diff(np.interp(edges_s, time_s, cumulative)) + gauge.value[0] * covered_time_s, covered_time_s
