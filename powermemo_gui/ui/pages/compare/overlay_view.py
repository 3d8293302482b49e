"""The plots of a comparison. Dragging across the power plot selects an interval."""

from functools import partial

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent

from powermemo_gui.analysis.comparison.comparison import Comparison
from powermemo_gui.charts.comparison import build_power_axes, draw_overlay, get_max_duration_s
from powermemo_gui.charts.scene import Scene
from powermemo_gui.charts.small import Axes
from powermemo_gui.ui import theme
from powermemo_gui.ui.scene_view import SceneView

_MIN_DRAG_PX = 5


class OverlayView(SceneView):
    dragged = Signal(float, float)
    reset = Signal()

    def __init__(self) -> None:
        super().__init__("Both sides on shared axes")
        self.setMinimumHeight(150)
        self._comparison: Comparison | None = None
        self._scene: Scene | None = None
        self._drag_px: tuple[float, float] | None = None

    def show_overlay(self, comparison: Comparison, quantity: str) -> None:
        self.show_drawing(partial(draw_overlay, comparison, quantity))
        self.set_draggable(comparison)

    def set_draggable(self, comparison: Comparison | None) -> None:
        self._comparison = comparison
        self._drag_px = None
        self.setToolTip(
            "Drag across the power to compare a part. Double-click to see all." if comparison else ""
        )

    def scene(self) -> Scene:
        """Return the scene, cached during a drag because many runs are slow to draw."""
        if not (self._drag_px and self._scene):
            self._scene = super().scene()
        return self._scene

    def mousePressEvent(self, event: QMouseEvent) -> None:
        x = event.position().x()
        if (
            event.button() == Qt.MouseButton.LeftButton
            and (axes := self._compute_axes())
            and x <= axes.left + axes.width
        ):
            self._drag_px = (max(x, axes.left),) * 2

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag_px and (axes := self._compute_axes()):
            self._drag_px = (
                self._drag_px[0],
                min(max(event.position().x(), axes.left), axes.left + axes.width),
            )
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if self._drag_px and self._comparison and (axes := self._compute_axes()):
            (left, right) = sorted(self._drag_px)
            self._drag_px = None
            pixel_s = get_max_duration_s(self._comparison) / axes.width
            if right - left >= _MIN_DRAG_PX:
                self.dragged.emit((left - axes.left) * pixel_s, (right - left) * pixel_s)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.reset.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._drag_px and (axes := self._compute_axes()):
            colour = QColor(theme.get_current().accent)
            colour.setAlpha(50)
            left, right = sorted(self._drag_px)
            with QPainter(self) as painter:
                painter.fillRect(QRectF(left, axes.top, right - left, axes.height), colour)

    def _compute_axes(self) -> Axes | None:
        scene = Scene(self.width(), self.height(), theme.get_current())
        return build_power_axes(self._comparison, scene) if self._comparison else None
