"""A scenario's signal against its time, and during a run the reported signal and the power beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QBrush, QColor
from PySide6.QtWidgets import QWidget

from powermemo_gui.core.arrays import Floats
from powermemo_gui.devices.protocols import Calibration
from powermemo_gui.experiment.events import LivePlotUpdate, SignalReport
from powermemo_gui.mobility.reach import find_unreachable_spans
from powermemo_gui.mobility.scenario import ScenarioSamples
from powermemo_gui.ui import theme
from powermemo_gui.ui.widgets.layout import create_column
from powermemo_gui.ui.widgets.plots.base import Legend, RectanglesItem, ThemedPlot

_BINS = 600
_MAX_MARKS = 20
_MAX_WIDE_PEN_SWINGS = 25


class _ScrubViewBox(pg.ViewBox):  # type: ignore[misc]
    scrubbed = Signal(float)

    def mouseClickEvent(self, event: Any) -> None:
        event.accept()
        self.scrubbed.emit(self.mapToView(event.pos()).x())

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        self.mouseClickEvent(event)

    def wheelEvent(self, event: Any, axis: int | None = None) -> None:
        event.ignore()


class SignalPlot(QWidget):
    scrubbed = Signal(float)

    _is_initialized = False  # Qt can send a palette change during __init__

    def __init__(self) -> None:
        super().__init__()
        self.legend = Legend()
        self.signal, self.power = (
            ThemedPlot(unit, view=_ScrubViewBox(enableMenu=False)) for unit in ("dBm", "W")
        )
        self.signal.setAccessibleName("Signal against time")
        self.power.setAccessibleName("Power against time")
        self.signal.setMinimumHeight(110)
        self.power.setMinimumHeight(100)
        self.reported = pg.PlotCurveItem(connect="finite")
        self.unreachable_spans = RectanglesItem()
        self._unreachable_marks = RectanglesItem()
        self._cursors = [pg.InfiniteLine(), pg.InfiniteLine()]
        for item in (self.unreachable_spans, self._unreachable_marks, self.reported):
            self.signal.view.addItem(item, ignoreBounds=True)
        self.reported.setZValue(1)
        for plot, cursor in zip((self.signal, self.power), self._cursors, strict=True):
            plot.view.addItem(cursor, ignoreBounds=True)
            plot.view.scrubbed.connect(self.scrubbed)
        self.setLayout(create_column(self.signal, self.power, spacing=0))
        self._planned: list[pg.PlotCurveItem] = []
        self._marks: list[Any] = []
        self._mark_names: object = None
        self._rails: dict[str, tuple[pg.PlotCurveItem, Floats]] = {}
        self._names: list[str] = []
        self._duration_s = 1.0
        self._has_unreachable = False
        self._pen_px = 2
        self.clear_run()
        self._is_initialized = True

    def show_planned(
        self,
        moments: ScenarioSamples | None,
        names: Sequence[str],
        calibrations: Sequence[Calibration | None],
        marks: Sequence[tuple[float, str]],
    ) -> None:
        """An attenuation is shown as the signal that it gives, where the bench is calibrated."""
        time_s = np.array([0.0, 10])
        levels = np.empty((0, 2))
        spans = []
        unit = "dBm"
        if moments:
            fixed_dbm = np.array(
                [[calibration.unattenuated_dbm if calibration else np.nan] for calibration in calibrations]
            )
            time_s = moments.time_s
            levels = np.fmin(moments.signal_dbm, fixed_dbm - moments.attenuation_db)
            spans = sorted(span[2:] for span in find_unreachable_spans(moments, calibrations))
            if np.isnan(levels).all():
                levels = moments.attenuation_db
                unit = "dB"
        known = levels[~np.isnan(levels)]
        low, high = (known.min() - 4, known.max() + 4) if len(known) else (-90, -30)
        if marks:  # leave room for their labels
            high += 0.18 * (high - low)
        self._duration_s = time_s[-1] or 1.0
        self._names = list(names)
        self._has_unreachable = bool(spans)
        # A wide pen takes five times as long, and obscures a curve with many swings.
        self._pen_px = 2 if np.nansum(np.abs(np.diff(levels))) < _MAX_WIDE_PEN_SWINGS * (high - low) else 1
        self.signal.set_unit(unit)
        self.signal.view.setRange(xRange=(0, self._duration_s), yRange=(low, high), padding=0)
        self.power.view.setXRange(0, self._duration_s, padding=0)
        starts_s, ends_s = np.array(spans).reshape(-1, 2).T
        ends_s = np.maximum(ends_s, starts_s + self._duration_s / _BINS)
        self.unreachable_spans.set_boxes(starts_s, ends_s, low, high)
        self._unreachable_marks.set_boxes(starts_s, ends_s, low, low + 0.04 * (high - low))
        while len(self._planned) < len(levels):
            self._planned.append(pg.PlotCurveItem(connect="finite"))
            self.signal.view.addItem(self._planned[-1], ignoreBounds=True)
        for index, curve in enumerate(self._planned):
            curve.setData(*((time_s, levels[index]) if index < len(levels) else ([], [])))
        self._show_marks(marks[:_MAX_MARKS], high)
        self._apply_theme()

    def show_time(self, time_s: float) -> None:
        for cursor in self._cursors:
            cursor.setValue(time_s)

    def clear_run(self) -> None:
        for curve, _ in self._rails.values():
            self.power.view.removeItem(curve)
        self._rails = {}
        self._reported_samples = np.empty((2, 0))
        self.reported.setData([], [])
        self.power.hide()
        self.signal.show_time_labels(True)
        self._apply_theme()

    def add_reported(self, reported: SignalReport) -> None:
        first = not self._reported_samples.size
        self._reported_samples = np.hstack([self._reported_samples, [reported.time_s, reported.signal_dbm]])
        self._reported_samples = self._reported_samples[
            :, :: 1 + (self._reported_samples.shape[1] > 8 * _BINS)
        ]
        self.reported.setData(*self._reported_samples)
        if first:
            self._apply_theme()

    def add_power(self, live: LivePlotUpdate, start_s: float) -> None:
        """Add `live` to the power plot. `start_s` is the run time at which the scenario began."""
        if live.rail not in self._rails:
            self._rails[live.rail] = pg.PlotCurveItem(connect="finite"), np.zeros((2, _BINS))
            self.power.view.addItem(self._rails[live.rail][0], ignoreBounds=True)
            self.power.show()
            self.signal.show_time_labels(False)
            self._apply_theme()
        curve, sums = self._rails[live.rail]
        bins = np.floor((live.time_s - start_s) / self._duration_s * _BINS).astype(int)
        inside = (bins >= 0) & (bins < _BINS) & ~np.isnan(live.mean_w)
        sums += (
            np.bincount(bins[inside], live.mean_w[inside], _BINS),
            np.bincount(bins[inside], minlength=_BINS),
        )
        filled = np.flatnonzero(sums[1])
        curve.setData((filled + 0.5) * self._duration_s / _BINS, sums[0, filled] / sums[1, filled])
        top_w = max(
            float((rail_sums[0] / np.maximum(rail_sums[1], 1)).max()) for _, rail_sums in self._rails.values()
        )
        self.power.view.setYRange(0, 1.1 * top_w or 1, padding=0)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._is_initialized:
            self._apply_theme()
        super().changeEvent(event)

    def _show_marks(self, marks: Sequence[tuple[float, str]], top: float) -> None:
        names = [name for _, name in marks]
        if self._mark_names != (names):
            for item in self._marks:
                self.signal.view.removeItem(item)
            self._mark_names = names
            self._marks = [item for name in names for item in (pg.InfiniteLine(), pg.TextItem(name[:40]))]
            for item in self._marks:
                self.signal.view.addItem(item, ignoreBounds=True)
        for (time_s, _), line, label in zip(marks, self._marks[::2], self._marks[1::2], strict=True):
            line.setValue(time_s)
            label.setAnchor((time_s > 0.85 * self._duration_s, 0))
            label.setPos(time_s, top)

    def _apply_theme(self) -> None:
        colours = theme.get_current()
        entries = []
        after_rails = max(len(self._rails), 2)  # which keep the colours that they have on every page
        for index, (name, curve) in enumerate(zip(self._names, self._planned, strict=False), after_rails):
            curve.setPen(pg.mkPen(colours.get_series_colour(index), width=self._pen_px))
            entries.append((colours.get_series_colour(index), name if len(self._names) > 1 else "Planned"))
        self.reported.setPen(pg.mkPen(colours.text, width=1))
        if self._reported_samples.size:
            entries.append((colours.text, "Reported"))
        for index, (name, (curve, _)) in enumerate(self._rails.items()):
            curve.setPen(pg.mkPen(colours.get_series_colour(index), width=1))
            entries.append((colours.get_series_colour(index), name))
        self.unreachable_spans.brush = QBrush(QColor(colours.bad_fill))
        self._unreachable_marks.brush = QBrush(QColor(colours.bad))
        if self._has_unreachable:
            entries.append((colours.bad, "Out of reach"))
        self.legend.show_entries(entries)
        for cursor in self._cursors:
            cursor.setPen(pg.mkPen(colours.text, width=1))
        for line, label in zip(self._marks[::2], self._marks[1::2], strict=True):
            line.setPen(pg.mkPen(colours.muted, style=Qt.PenStyle.DotLine))
            label.setColor(colours.muted)
