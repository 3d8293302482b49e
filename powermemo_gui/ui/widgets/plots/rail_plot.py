"""One rail against time: the band from minimum to maximum, the mean, and shaded gaps and clipping."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QBrush, QColor

from powermemo_gui.ui import theme
from powermemo_gui.ui.widgets.plots.base import RectanglesItem, ThemedPlot
from powermemo_gui.ui.widgets.plots.envelope import PowerBins


class RailPlot(ThemedPlot):
    def __init__(self, colour_index: int, unit: str) -> None:
        self._colour_index = colour_index
        self._band = RectanglesItem()
        self._gaps = RectanglesItem()
        self._mean = pg.PlotCurveItem()
        self._clipped = RectanglesItem()
        self._clip_marks = RectanglesItem()
        super().__init__(unit)
        for item in (self._gaps, self._clipped, self._band, self._mean, self._clip_marks):
            self.view.addItem(item, ignoreBounds=True)

    def show_envelope(self, envelope: PowerBins, at_least: float = 0.0) -> None:
        """Plot `envelope`. The y axis includes zero, the data and the value `at_least`."""
        is_measured = ~np.isnan(envelope.mean)
        left = envelope.edges_s[:-1]
        right = envelope.edges_s[1:]
        lowest = envelope.lowest[is_measured]
        highest = envelope.highest[is_measured]
        bottom = float(lowest.min(initial=0)) * 1.06
        top = float(highest.max(initial=at_least)) * 1.06
        if top == bottom:
            top = 1.0
        self.view.setYRange(bottom, top, padding=0)
        self._band.set_boxes(left[is_measured], right[is_measured], lowest, highest)
        self._gaps.set_boxes(left[~envelope.complete], right[~envelope.complete], bottom, top)
        for boxes, lower_edge in ((self._clipped, bottom), (self._clip_marks, top - 0.05 * (top - bottom))):
            boxes.set_boxes(left[envelope.clipped], right[envelope.clipped], lower_edge, top)
        steps = np.repeat(envelope.edges_s, 2)[1:-1], np.repeat(np.nan_to_num(envelope.mean), 2)
        connected = np.repeat(is_measured, 2)
        self._mean.setData(*steps, connect=connected & np.roll(connected, -1), skipFiniteCheck=True)

    def apply_theme(self) -> None:
        super().apply_theme()
        colours = theme.get_current()
        colour = colours.get_series_colour(self._colour_index)
        self._mean.setPen(pg.mkPen(colour, width=1))
        self._band.brush = QBrush(QColor(colours.blend_with_panel(colour)))
        self._gaps.brush = QBrush(QColor(colours.line))
        self._clipped.brush = QBrush(QColor(colours.bad_fill))
        self._clip_marks.brush = QBrush(QColor(colours.bad))
