"""How much of the variance in power and in energy each metric explains."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from powermemo_gui.analysis.counters.interval_analysis import IntervalAnalysis
from powermemo_gui.analysis.counters.metrics import ColumnSeries
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.table import Column

# Any two points lie on a line.
_MIN_POINTS = 3
RESPONSE_COLUMNS = Column("power_w", "Power", unit="W"), Column("energy_j", "Energy", unit="J")


class LinearFit(NamedTuple):
    """Points and their least-squares line. `r2` and `slope` are NaN if x or y never varies."""

    x: Floats
    y: Floats
    r2: float
    slope: float


class Scatter(NamedTuple):
    """One metric's fit against power, and against energy."""

    metric: Column
    fits: tuple[LinearFit, ...]


def compute_scatters(analysis: IntervalAnalysis) -> list[Scatter]:
    """Return each metric's fits over the complete, fully measured intervals, the best for power first."""
    is_reliable = analysis.is_complete & (analysis.power["coverage"] == 1) & ~analysis.is_clipped
    results = []
    for column, values in _iterate_metrics(analysis):
        is_used = is_reliable & ~np.isnan(values)
        results.append(
            Scatter(
                column,
                tuple(_fit_line(values[is_used], analysis.power[y.name][is_used]) for y in RESPONSE_COLUMNS),
            )
        )
    return sorted(results, key=lambda scatter: -np.nan_to_num(scatter.fits[0].r2, nan=-1))


def _iterate_metrics(analysis: IntervalAnalysis) -> Iterator[ColumnSeries]:
    yield from (*analysis.derived, *analysis.counts, *analysis.gauges)
    if not analysis.is_periodic:
        yield ColumnSeries(Column("duration_s", "Duration", unit="s"), analysis.duration_s)
        for (column, _), rate in zip(analysis.counts, analysis.rates, strict=True):
            names = {"name": f"{column.name}_per_s", "title": f"{column.title} a second"}
            yield ColumnSeries(replace(column, kind=float, unit="", meaning="", **names), rate)


def _fit_line(x: Floats, y: Floats) -> LinearFit:
    if len(x) < _MIN_POINTS or any(np.ptp(axis) <= 1e-7 * np.abs(axis).max() for axis in (x, y)):
        return LinearFit(x, y, np.nan, np.nan)
    # Normalized, because the squares of a formula's values could overflow.
    x_scale = np.abs(x).max()
    y_scale = np.abs(y).max()
    (x_variance, covariance), (_, y_variance) = np.cov(x / x_scale, y / y_scale)
    return LinearFit(
        x,
        y,
        min(float(covariance**2 / x_variance / y_variance), 1.0),
        float(covariance / x_variance * y_scale / x_scale),
    )
