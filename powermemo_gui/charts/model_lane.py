"""The timeline's lanes for a fitted rail: the model's power over the measured one, and their difference."""

from dataclasses import dataclass

import numpy as np

from powermemo_gui.analysis.attribution.prediction import RailPrediction
from powermemo_gui.charts.lanes import Lane, LaneGeometry, draw_curve
from powermemo_gui.charts.scales import GUTTER_PX, TimeViewport, VerticalScale
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import format_si

MODEL_KIND = "Model and residual"
_FULL_RUN_BIN_COUNT = 6000
# The index of the known time among the running sums.
_KNOWN = 2


@dataclass(frozen=True, eq=False)
class _Totals:
    """Running sums at `edges_s` of the measured energy, the modelled energy and the time that has both."""

    edges_s: Floats
    sums: Floats

    def compute_means_w(self, edges_s: Floats) -> Floats:
        """Return the measured and modelled power between `edges_s`, or NaN where half is not known."""
        amounts = np.array([np.diff(np.interp(edges_s, self.edges_s, sums)) for sums in self.sums])
        return amounts[:_KNOWN] / np.where(amounts[_KNOWN] > np.diff(edges_s) / 2, amounts[_KNOWN], np.nan)


class ModelCurves:
    """It gives whatever it last computed, so that the view never waits for `prepare`."""

    def __init__(self, prediction: RailPrediction, extent_s: tuple[float, float]) -> None:
        self._prediction = prediction
        self._extent_s = extent_s
        self._full_run: _Totals | None = None
        self._zoomed: _Totals | None = None

    def prepare(self, view: TimeViewport, progress: Progress) -> None:
        """Compute the curves for `view`, which may take a while."""
        if not self._is_wide(view):
            self._zoomed = self._compute_totals(view.edges_s, progress)
        elif self._full_run is None:
            self._full_run = self._compute_totals(
                np.linspace(*self._extent_s, _FULL_RUN_BIN_COUNT + 1), progress
            )

    def get_means_w(self, edges_s: Floats) -> Floats | None:
        """Return the measured and modelled power between `edges_s`, or None before the first `prepare`."""
        totals = self._full_run or self._zoomed
        zoomed = self._zoomed
        if zoomed and zoomed.edges_s[0] <= edges_s[0] and edges_s[-1] <= zoomed.edges_s[-1]:
            totals = zoomed
        return totals.compute_means_w(edges_s) if totals else None

    def _compute_totals(self, edges_s: Floats, progress: Progress) -> _Totals:
        energy_j = self._prediction.compute_energy_j(edges_s, progress)
        is_known = ~np.isnan(energy_j).any(0)
        amounts = np.where(is_known, [*energy_j, np.diff(edges_s)], 0)
        return _Totals(edges_s, np.pad(np.cumsum(amounts, 1), ((0, 0), (1, 0))))

    def _is_wide(self, view: TimeViewport) -> bool:
        return view.pixel_s * _FULL_RUN_BIN_COUNT >= self._extent_s[1] - self._extent_s[0]


class ModelLane(Lane):
    """Draws the model over the measurement, or with `is_residual` their difference."""

    kind = MODEL_KIND
    space_above = 6

    def __init__(self, title: str, curves: ModelCurves, colour_index: int, is_residual: bool) -> None:
        self.title = title
        self.curves = curves
        self.height = 26 if is_residual else 40
        self.stretch = 1 if is_residual else 3
        self._colour_index = colour_index
        self._is_residual = is_residual

    def draw(self, scene: Scene, geometry: LaneGeometry) -> None:
        view = geometry.view
        colours = scene.colours
        means_w = self.curves.get_means_w(view.edges_s)
        if means_w is None:
            scene.add_text(colours.muted, GUTTER_PX + 8, geometry.top + geometry.height / 2, "Computing…")
            return
        measured_w, modelled_w = means_w
        colour = colours.get_series_colour(self._colour_index)
        if self._is_residual:
            residual_w = measured_w - modelled_w
            scale = VerticalScale.from_extremes(
                -np.abs(residual_w), np.abs(residual_w), geometry.top, geometry.height
            )
            limit = format_si(float(np.fmax.reduce(np.abs(residual_w), initial=0)), "W", 2)
            scene.add_text(
                colours.muted, GUTTER_PX - 5, geometry.top + geometry.height / 2, f"±{limit}", "end"
            )
            top = scale.to_y(np.maximum(residual_w, 0))
            scene.add_columns(colours.muted, GUTTER_PX, top, scale.to_y(np.minimum(residual_w, 0)) + 1)
            return
        scale = VerticalScale.from_extremes(
            means_w.min(0), means_w.max(0), geometry.top, geometry.height, geometry.logarithmic
        )
        scale.draw(scene, GUTTER_PX, view.width, "W")
        bottom = np.where(np.isnan(measured_w), np.nan, geometry.top + geometry.height)
        scene.add_columns(colours.blend_with_panel(colour), GUTTER_PX, scale.to_y(measured_w), bottom)
        draw_curve(scene, colours.text, scale.to_y(modelled_w))

    def describe(self, start_s: float, end_s: float) -> str:
        means_w = self.curves.get_means_w(np.array([start_s, end_s]))
        if means_w is None or np.isnan(means_w).any():
            return "not modelled"
        measured_w, modelled_w = means_w[:, 0]
        if self._is_residual:
            return f"{format_si(measured_w - modelled_w, 'W', 3)}, measured less modelled"
        return f"{format_si(modelled_w, 'W', 3)} (line), measured {format_si(measured_w, 'W', 3)} (area)"
