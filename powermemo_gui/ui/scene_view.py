"""Painting a scene, in a widget or into a PNG."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from PySide6.QtCore import QBuffer, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QApplication, QWidget
from shiboken6 import wrapInstance

from powermemo_gui.charts.scene import FONT_PX, BoxBatch, Polyline, Scene
from powermemo_gui.ui import theme

_PNG_SCALE = 2
_ALIGNMENT_FACTORS = {"start": 0, "middle": 0.5, "end": 1}


@cache
def _get_font(bold: bool) -> QFont:
    font = QFont(QApplication.font())
    font.setPixelSize(FONT_PX)
    font.setBold(bold)
    return font


@lru_cache(maxsize=4096)
def _measure_text_width(text: str, bold: bool) -> float:
    return QFontMetricsF(_get_font(bold)).horizontalAdvance(text)


def paint(scene: Scene, painter: QPainter) -> None:
    """Draw `scene` with `painter`, over the theme's panel colour."""
    painter.fillRect(0, 0, scene.width, scene.height, QColor(scene.colours.panel))
    for item in scene.items:
        if isinstance(item, BoxBatch):
            rows = np.ascontiguousarray(item.rows, np.float64)  # in memory, an array of QRectF
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(item.colour))
            painter.drawRects(wrapInstance(rows.ctypes.data, QRectF), len(rows))  # type: ignore[call-overload]
        elif isinstance(item, Polyline):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(item.colour), 1.5))
            painter.drawPolyline([QPointF(*point) for point in item.points.tolist()])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        else:
            painter.setFont(_get_font(item.bold))
            painter.setPen(QColor(item.colour))
            shift = _ALIGNMENT_FACTORS[item.align] and _ALIGNMENT_FACTORS[item.align] * _measure_text_width(
                item.text, item.bold
            )
            painter.drawText(round(item.x - shift), round(item.y + 4), item.text)


def to_png(scene: Scene) -> bytes:
    """Return `scene` as a PNG image. This needs no display."""
    _retain_application(QApplication.instance() or QApplication(["powermemo", "-platform", "offscreen"]))
    image = QImage(scene.width * _PNG_SCALE, scene.height * _PNG_SCALE, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(_PNG_SCALE)
    with QPainter(image) as painter:
        paint(scene, painter)
    buffer = QBuffer()
    image.save(buffer, "PNG")  # type: ignore[call-overload]
    return bytes(buffer.data().data())


@cache
def _retain_application(application: object) -> None:
    """Hold a reference to `application` in the cache, since cached fonts are invalid once it is freed."""


class SceneView(QWidget):
    """Shows the scene that a drawing function fills at the widget's current size."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._draw: Callable[[Scene], None] = lambda _: None

    def show_drawing(self, draw: Callable[[Scene], None]) -> None:
        self._draw = draw
        self.update()

    def scene(self) -> Scene:
        scene = Scene(self.width(), self.height(), theme.get_current())
        self._draw(scene)
        return scene

    def paintEvent(self, event: QPaintEvent) -> None:
        scene = self.scene()
        with QPainter(self) as painter:
            paint(scene, painter)
