"""The timeline's lanes, and their mouse and keyboard input."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QRect, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.charts.lanes import Lane, LaneGeometry, RailLane
from powermemo_gui.charts.scales import GUTTER_PX, TimeViewport
from powermemo_gui.charts.scene import Scene
from powermemo_gui.charts.timeline import RunTimeline, arrange_lanes, compute_min_height, draw_lane
from powermemo_gui.ui import theme
from powermemo_gui.ui.scene_view import paint
from powermemo_gui.ui.widgets.controls import Label

Span = tuple[float, float]
_DRAG_THRESHOLD_PX = 4
_MIN_VISIBLE_SAMPLES = 8
_ZOOMS: dict[int, float] = {
    Qt.Key.Key_Plus: 0.5,
    Qt.Key.Key_Equal: 0.5,
    Qt.Key.Key_W: 0.5,
    Qt.Key.Key_Minus: 2,
    Qt.Key.Key_S: 2,
}
_PANS: dict[int, float] = {
    Qt.Key.Key_Left: -0.2,
    Qt.Key.Key_A: -0.2,
    Qt.Key.Key_Right: 0.2,
    Qt.Key.Key_D: 0.2,
}


class _Press(NamedTuple):
    """Where a mouse button was pressed, and whether the pointer has since moved enough to be a drag."""

    position: QPoint
    time_s: float
    is_drag: bool = False


class LanesView(QWidget):
    """The content of a scroll area. It draws only the visible lanes."""

    moved = Signal()
    range_dragged = Signal(float, float)
    range_cleared = Signal()
    selected = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Timeline")
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.timeline: RunTimeline | None = None
        self.lanes: list[Lane] = []
        self.extent_s = self.view_s = (0.0, 1.0)
        self.range_s: Span | None = None
        self.outlined_s: Span | None = None
        self.logarithmic = False
        self.tip = Label(role="tip")
        self.tip.setParent(self)  # or else Qt may destroy it first, as the program ends
        self.tip.hide()
        self.tip.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._min_view_length_s = 1e-9
        self._drawn: tuple[object, QPixmap] | None = None
        self._pressed: _Press | None = None
        self._pointer: QPoint | None = None
        self._hover_timer = QTimer(self, singleShot=True, interval=40)
        self._hover_timer.timeout.connect(self._show_tooltip)

    @property
    def view(self) -> TimeViewport:
        return TimeViewport(*self.view_s, self.width())

    def show_lanes(self, timeline: RunTimeline, lanes: list[Lane]) -> None:
        self.timeline = timeline
        self.lanes = lanes
        first_s, last_s = timeline.run.file.extent_s
        self.extent_s = first_s, last_s if last_s > first_s else first_s + 1
        periods_s = [lane.signal.samples.stream.period_s for lane in lanes if isinstance(lane, RailLane)]
        self._min_view_length_s = max(
            min([*periods_s, 1e-6]) * _MIN_VISIBLE_SAMPLES, 1e-11 * self.extent_s[1]
        )
        self.setMinimumHeight(compute_min_height(lanes))
        self.redraw()

    def redraw(self) -> None:
        self._drawn = None
        self.update()

    def set_view_range(self, start_s: float, end_s: float) -> None:
        """Show the interval, limited to the run's extent and the maximum zoom."""
        first_s, last_s = self.extent_s
        length_s = min(max(end_s - start_s, self._min_view_length_s), last_s - first_s)
        start_s = min(max((start_s + end_s - length_s) / 2, first_s), last_s - length_s)
        self.view_s = start_s, min(start_s + length_s, last_s)
        self.tip.hide()
        self.update()
        self.moved.emit()

    def zoom(self, factor: float, anchor_s: float | None = None) -> None:
        start_s, end_s = self.view_s
        anchor_s = (start_s + end_s) / 2 if anchor_s is None else anchor_s
        factor = max(factor, self._min_view_length_s / (end_s - start_s))
        self.set_view_range(anchor_s + (start_s - anchor_s) * factor, anchor_s + (end_s - anchor_s) * factor)

    def pan(self, offset_s: float) -> None:
        self.set_view_range(self.view_s[0] + offset_s, self.view_s[1] + offset_s)

    def scene(self, visible_rect: QRect) -> Scene:
        scene = Scene(self.width(), visible_rect.height(), theme.get_current())
        view = self.view
        for lane, top, height in self.compute_lane_positions(visible_rect):
            if top - visible_rect.top() < visible_rect.height() and top + height > visible_rect.top():
                top -= visible_rect.top()
                if visible_rect.top() and lane.pinned:
                    scene.add_boxes(
                        scene.colours.panel,
                        0,
                        top - lane.space_above,
                        scene.width,
                        lane.space_above + height + 2,
                    )
                draw_lane(scene, lane, LaneGeometry(view, top, height, self.logarithmic))
        return scene

    def compute_lane_positions(self, visible_rect: QRect) -> list[tuple[Lane, int, int]]:
        """Return each lane with its top and height, in drawing order.

        Rails come last, and are pinned to the top of `visible_rect` if they fill less than 60% of it.
        """
        positions = list(zip(self.lanes, arrange_lanes(self.lanes, self.height()), strict=True))
        can_pin = sum(height for lane, (_, height) in positions if lane.pinned) < 0.6 * visible_rect.height()
        return [
            (lane, top + visible_rect.top() if can_pin and lane.pinned else top, height)
            for lane, (top, height) in sorted(positions, key=lambda item: item[0].pinned)
        ]

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.get_current()
        view = self.view
        visible_rect = self.visibleRegion().boundingRect() | event.rect()
        cache_key = view, visible_rect, self.height(), colours, self.logarithmic
        if not self._drawn or self._drawn[0] != cache_key:
            pixmap = QPixmap(
                round(self.width() * self.devicePixelRatioF()),
                round(visible_rect.height() * self.devicePixelRatioF()),
            )
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
            scene = self.scene(visible_rect)
            with QPainter(pixmap) as painter:
                paint(scene, painter)
            self._drawn = cache_key, pixmap
        with QPainter(self) as painter:
            painter.drawPixmap(0, visible_rect.top(), self._drawn[1])
            if self.timeline and not self.range_s:  # dim the time that the tables exclude
                overlay = QColor(colours.window)
                overlay.setAlpha(170)
                for left, right in (
                    view.to_x(np.insert(self.extent_s, 1, self.timeline.run.span_s)).reshape(2, 2).tolist()
                ):
                    painter.fillRect(round(left), 0, round(right) - round(left), self.height(), overlay)
            for span_s, colour, alpha in (
                (self.range_s, colours.accent, 36),
                (self.outlined_s, colours.text, 0),
            ):
                if span_s and span_s[1] >= view.start_s and span_s[0] <= view.end_s:
                    left, right = view.to_x(np.array(span_s)).astype(int).tolist()
                    fill = QColor(colour)
                    fill.setAlpha(alpha)
                    painter.setBrush(fill)
                    painter.setPen(
                        QPen(QColor(colour), 1, Qt.PenStyle.SolidLine if alpha else Qt.PenStyle.DashLine)
                    )
                    painter.drawRect(left, -1, right - left, self.height() + 1)
            if self._pointer:
                painter.fillRect(self._pointer.x(), 0, 1, self.height(), QColor(colours.muted))

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Zoom or pan. Over the lanes' names, leave the event to the scroll area."""
        delta = event.angleDelta()
        x = event.position().x()
        if x < GUTTER_PX:
            event.ignore()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier or abs(delta.x()) > abs(delta.y()):
            self.pan(-(delta.x() or delta.y()) * self.view.pixel_s)
        else:
            self.zoom(0.75 ** (delta.y() / 120), self.view.to_time_s(x))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        self._pressed = _Press(position, self.view.to_time_s(position.x()))
        self.tip.hide()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        view = self.view
        self._pointer = position if GUTTER_PX <= position.x() < GUTTER_PX + view.width else None
        if not self._pressed:
            self._hover_timer.start()
        elif self._pressed.is_drag or abs(position.x() - self._pressed.position.x()) > _DRAG_THRESHOLD_PX:
            from_s = self._pressed.time_s
            self._pressed = self._pressed._replace(is_drag=True)
            if event.buttons() & Qt.MouseButton.LeftButton:
                low_s, high_s = np.sort([from_s, view.to_time_s(position.x())]).clip(*self.view_s).tolist()
                # No finer than the pointer can be placed, so that the typed limits are the real ones.
                self.range_s = round(low_s, view.count_decimals()), round(high_s, view.count_decimals())
            else:
                self.pan(from_s - view.to_time_s(position.x()))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed = self._pressed
        self._pressed = None
        if not pressed or event.button() != Qt.MouseButton.LeftButton:
            return
        if not pressed.is_drag:
            lane = self._find_lane(pressed.position.y())
            self.selected.emit(
                (lane and lane.pick_filter(*self._get_pixel_span_s(pressed.position.x()))) or TaskFilter()
            )
        elif self.range_s and self.range_s[0] < self.range_s[1]:
            self.range_dragged.emit(*self.range_s)
        else:
            self.range_cleared.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.range_cleared.emit()

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.tip.hide()
        self.update()

    def resizeEvent(self, event: QEvent) -> None:
        self.moved.emit()

    def hideEvent(self, event: QEvent) -> None:
        self.tip.hide()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        anchor_s = self._pointer and self.view.to_time_s(self._pointer.x())
        if key in _ZOOMS:
            self.zoom(_ZOOMS[key], anchor_s or None)
        elif key in _PANS:
            self.pan(_PANS[key] * (self.view_s[1] - self.view_s[0]))
        elif key == Qt.Key.Key_Home:
            self.set_view_range(*self.extent_s)
        elif key == Qt.Key.Key_Escape:
            self.selected.emit(TaskFilter())
        else:
            super().keyPressEvent(event)

    def _get_pixel_span_s(self, x: int) -> Span:
        return self.view.to_time_s(x), self.view.to_time_s(x + 1)

    def _find_lane(self, y: int) -> Lane | None:
        positions = reversed(self.compute_lane_positions(self.visibleRegion().boundingRect()))
        return next((lane for lane, top, height in positions if top <= y <= top + height), None)

    def _show_tooltip(self) -> None:
        position = self._pointer
        if not (self.timeline and (position)) or self._pressed:
            self.tip.hide()
            return
        pixel_s = self._get_pixel_span_s(position.x())
        hovered_lane = self._find_lane(position.y())
        lines = [f"{pixel_s[0]:.{self.view.count_decimals()}f} s"]
        for lane in self.lanes:
            if (isinstance(lane, RailLane) or lane is hovered_lane) and (
                description := lane.describe(*pixel_s)
            ):
                lines.append(f"{lane.title or 'Block'}: {description}")
        window = self.window()
        self.tip.setParent(window)
        self.tip.setText(
            "\n".join(line[:110] for line in (*lines, *self.timeline.describe_running_threads(*pixel_s)))
        )
        self.tip.adjustSize()
        corner = self.mapTo(window, position) + QPoint(16, 16)
        if corner.x() + self.tip.width() > window.width():
            corner -= QPoint(self.tip.width() + 32, 0)
        self.tip.move(corner)
        self.tip.show()
