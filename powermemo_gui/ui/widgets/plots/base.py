"""Parts that all plots share: axes with units, theme colours and a legend."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from pyqtgraph.Qt.internals import PrimitiveArray
from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from powermemo_gui.charts.scene import compute_round_ticks
from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.units import format_tick
from powermemo_gui.ui import theme

_AXIS_WIDTH = 74


class RectanglesItem(pg.GraphicsObject):  # type: ignore[misc]
    """Many filled rectangles. A filled curve of the same shape takes five times as long to draw."""

    def __init__(self) -> None:
        super().__init__()
        self.brush = QBrush()
        self._boxes = PrimitiveArray(QRectF, 4)
        self._bounds = QRectF()

    def set_boxes(self, left: Floats, right: Floats, bottom: Floats | float, top: Floats | float) -> None:
        self.prepareGeometryChange()
        self._boxes.resize(len(left))
        boxes = self._boxes.ndarray()
        boxes[:, 0] = left
        boxes[:, 1] = bottom
        boxes[:, 2] = right - left
        boxes[:, 3] = top - bottom
        self._bounds = QRectF()
        if len(left):
            self._bounds.setCoords(left[0], float(np.min(bottom)), right[-1], float(np.max(top)))
        self.update()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter, *_: object) -> None:
        if len(self._boxes):
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(self.brush)
            painter.drawRects(*self._boxes.drawargs())


class _QuantityAxis(pg.AxisItem):  # type: ignore[misc]
    """Every tick carries its own prefix and unit, so that no scale factor can be overlooked."""

    def __init__(self, side: str, unit: str) -> None:
        super().__init__(side, maxTickLength=4)
        self.unit = unit
        self.setStyle(maxTickLevel=0, maxTextLevel=0, hideOverlappingLabels=False)

    def boundingRect(self) -> QRectF:
        """Return the bounds with space for the end labels, which a grid would otherwise clip."""
        overhang_px = 0 if self.orientation == "left" else 9
        return super().boundingRect().adjusted(-overhang_px, -10, overhang_px, 10)

    def tickSpacing(self, low: float, high: float, size: float) -> list[tuple[float, float]]:
        """Return the smallest round step at which labels do not overlap."""
        label_spacing_px = 20 if self.orientation == "left" else 90
        return [(compute_round_ticks(low, high, size / label_spacing_px)[1], 0)] if high > low else []

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [format_tick(value, spacing, self.unit) for value in values]


class ThemedPlot(pg.PlotWidget):  # type: ignore[misc]
    """A plot without automatic ranging. If `view` is given, the mouse is enabled on the x axis."""

    _is_initialized = False  # Qt can send a palette change during __init__

    def __init__(self, unit: str, view: pg.ViewBox | None = None) -> None:
        axes = {"left": _QuantityAxis("left", unit), "bottom": _QuantityAxis("bottom", "s")}
        super().__init__(viewBox=view, axisItems=axes, enableMenu=False)
        self._axes = axes
        self.view = self.getPlotItem().getViewBox()
        self.view.disableAutoRange()
        self.view.setMouseEnabled(x=view is not None, y=False)
        self.getPlotItem().hideButtons()
        self.getPlotItem().layout.setContentsMargins(0, 8, 24, 0)
        axes["left"].setWidth(_AXIS_WIDTH)
        axes["left"].setGrid(60)
        self.setMinimumHeight(64)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.setRange(xRange=(0, 10), yRange=(0, 1), padding=0)
        self.apply_theme()
        self._is_initialized = True

    def set_unit(self, unit: str) -> None:
        self._axes["left"].unit = unit

    def show_time_labels(self, visible: bool) -> None:
        """Show or hide the time labels, which only the lowest of stacked plots needs."""
        self._axes["bottom"].setStyle(showValues=visible)
        self._axes["bottom"].setHeight(None if visible else 9)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._is_initialized:
            self.apply_theme()
        super().changeEvent(event)

    def apply_theme(self) -> None:
        colours = theme.get_current()
        self.setBackground(colours.panel)
        for axis in self._axes.values():
            axis.setPen(colours.line)
            axis.setTickPen(colours.muted)
            axis.setTextPen(colours.muted)


class Legend(QWidget):
    """Right-aligned colour swatches with their names."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[str, str]] = []
        self.setMinimumHeight(self.fontMetrics().height())

    def show_entries(self, entries: Sequence[tuple[str, str]]) -> None:
        self.entries = [(colour, name[:24]) for colour, name in entries]
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        right = self.width()
        with QPainter(self) as painter:
            painter.setPen(theme.get_current().muted)
            for colour, name in reversed(self.entries):
                width = painter.fontMetrics().horizontalAdvance(name)
                right -= (width) + 28
                painter.fillRect(QRectF(right + 10, self.height() / 2 - 2, 13, 4), QColor(colour))
                painter.drawText(
                    QRectF(right + 27, 0, width + 1, self.height()), Qt.AlignmentFlag.AlignVCenter, name
                )
