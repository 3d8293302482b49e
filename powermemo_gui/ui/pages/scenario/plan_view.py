"""The floor plan and its mouse and keyboard input. Every edit is emitted as new script text."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPixmap, QWheelEvent
from PySide6.QtWidgets import QWidget

from powermemo_gui.core.arrays import Floats
from powermemo_gui.mobility import editing
from powermemo_gui.mobility.draft import DragHandle, ScenarioDraft
from powermemo_gui.ui import theme
from powermemo_gui.ui.pages.scenario.background import FloorImage, draw_background, draw_legend
from powermemo_gui.ui.pages.scenario.camera import Camera
from powermemo_gui.ui.pages.scenario.plan_painter import PlanPainter

Tool = Literal["select", "waypoint", "wall", "ap", "scale"]
_HIT_RADIUS_PX = 11
_DRAG_THRESHOLD_PX = 4
_ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}
_PLACEHOLDER = "Choose Access point above and click here to place it.\nThen click out a path with Waypoint."


class PlanView(QWidget):
    """`edited` carries the new text, whether it joins the previous undo step, and the line to select."""

    edited = Signal(str, bool, object)
    selected = Signal(object)
    measured = Signal(object, object)
    hovered = Signal(str)
    tool_cancelled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Floor plan")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMouseTracking(True)
        self.setMinimumSize(300, 140)
        self.draft = ScenarioDraft()
        self.camera = Camera()
        self.snap_m = 0.5
        self.tool: Tool = "select"
        self.selected_line: int | None = None
        self.picture: FloorImage | None = None
        self.locked = self.stale = False
        self._legs = self.draft.list_legs()
        self._marker_m = math.nan, math.nan
        self._rubber_band_m: Floats | None = None
        self._drag: Callable[[QMouseEvent], None] | None = None
        self._press_pixel = (0.0, 0.0)
        self._has_moved = False
        self._merge_undo = False
        self._auto_fit = True
        self._background_cache: tuple[object, bool, QPixmap] | None = None
        self._debounce_timer = QTimer(self, singleShot=True, interval=150)
        self._debounce_timer.timeout.connect(self.update)

    def show_draft(self, draft: ScenarioDraft, picture: FloorImage | None) -> None:
        """Show `draft`. If it cannot be drawn, the previous draft stays visible, faded."""
        self.stale = not draft.drawable
        if draft.drawable:
            self.draft = draft
            self.picture = picture
            self._legs = draft.list_legs()
            if self._auto_fit:
                self.fit_view()
        self.update()

    def show_marker(self, x_m: float, y_m: float) -> None:
        self._marker_m = x_m, y_m
        self.update()

    def fit_view(self) -> None:
        """Fit the view to the plan, and keep it fitted until the user pans, zooms or draws."""
        points = [handle[3:] for handle in self.draft.handles]
        if picture := self.picture:
            points.append((picture.x_m + picture.width_m, picture.y_m + picture.height_m))
        self.camera = replace(self.camera, width=self.width(), height=self.height()).fit_points(
            np.array(points)
        )
        self._auto_fit = True
        self.update()

    def zoom(self, factor: float, pixel: tuple[float, float] | None = None) -> None:
        self._set_camera(self.camera.zoom_about(factor, pixel or (self.width() / 2, self.height() / 2)))

    def remove_selected(self) -> None:
        if self.selected_line and self._editable:
            self._emit_edit(editing.remove_statement(self.draft.text, self.selected_line), None)

    def resizeEvent(self, event: QEvent) -> None:
        self.camera = replace(self.camera, width=self.width(), height=self.height())
        if self._auto_fit:
            self.fit_view()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.get_current()
        draft = self.draft
        coarse = self._debounce_timer.isActive()
        cache_key = self.camera, draft.site, self.picture, colours, self.devicePixelRatioF()
        if (
            not self._background_cache
            or self._background_cache[0] != cache_key
            or self._background_cache[1] > coarse
        ):
            self._background_cache = cache_key, coarse, draw_background(*cache_key, coarse)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._background_cache[2])
            plan_painter = PlanPainter(painter, self.camera, colours)
            plan_painter.draw_plan(draft, self._legs, self.selected_line)
            if self._rubber_band_m is not None:
                plan_painter.draw_segments(self._rubber_band_m, colours.accent, 4)
            if not math.isnan(self._marker_m[0]):
                plan_painter.draw_marker(*self._marker_m)
            if draft.site.aps:
                draw_legend(painter, self.camera, colours)
            if self.stale:
                overlay = QColor(colours.panel)
                overlay.setAlpha(170)
                painter.fillRect(self.rect(), overlay)
            if self.stale or not draft.handles:
                no_plan_text = "This script sets the signal directly, so it has no plan."
                text = (
                    "Correct the script to draw here."
                    if self.stale
                    else no_plan_text
                    if draft.statements
                    else _PLACEHOLDER
                )
                painter.setPen(colours.text)
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, text)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom(1.25 ** (event.angleDelta().y() / 120), _get_pixel(event))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        pixel = self._press_pixel = _get_pixel(event)
        self._has_moved = self._merge_undo = self._auto_fit = False
        anchor_m = self.camera.to_metres(pixel)
        self._drag = lambda moved: self._set_camera(self.camera.move_point_to(anchor_m, _get_pixel(moved)))
        if event.button() != Qt.MouseButton.LeftButton or not self._editable:
            return
        point_m = self._get_snapped_position(event)
        text = self.draft.text
        if self.tool in ("wall", "scale"):
            self._drag = lambda moved: self._show_band(np.r_[point_m, self._get_snapped_position(moved)])
            return
        if self.tool == "ap":
            self._add_point(*editing.add_ap(text, *point_m))
        elif self.tool == "waypoint":
            on_path = self.selected_line and self.draft.statements[self.selected_line].kind in (
                "start",
                "move",
            )
            self._add_point(
                *editing.add_waypoint(text, point_m[0], point_m[1], self.selected_line if on_path else None)
            )
        elif handles := self._find_handles(pixel):
            self.selected.emit(handles[0].line)
            self._start_drag(handles, anchor_m)
        else:
            self.selected.emit(self._find_line(pixel, self._legs))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._has_moved |= math.dist(self._press_pixel, _get_pixel(event)) > _DRAG_THRESHOLD_PX
        if self._drag and self._has_moved:
            self._debounce_timer.start()
            self._drag(event)
        elif not self._drag:
            hovered_handles = (
                self._editable and self.tool == "select" and self._find_handles(_get_pixel(event))
            )
            shapes = Qt.CursorShape
            drawing = shapes.ArrowCursor if self.tool == "select" else shapes.CrossCursor
            self.setCursor(shapes.SizeAllCursor if hovered_handles else drawing)
        x_m, y_m = point_m = self.camera.to_metres(_get_pixel(event))
        text = f"{x_m:.1f}, {y_m:.1f} m"
        if self._rubber_band_m is not None:
            text = f"{math.dist(self._rubber_band_m[:2], self._rubber_band_m[2:]):.2f} m long"
        elif self.draft.site.aps:
            text += f": {self.draft.site.compute_signal_dbm(*point_m[:, None]).max():.0f} dBm"
        self.hovered.emit(text)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        band_m = self._rubber_band_m
        self._drag = None
        self._merge_undo = False
        self._show_band(None)
        if band_m is None or (band_m[:2] == band_m[2:]).all() or not self._editable:
            return
        if self.tool == "scale":
            self.measured.emit(band_m[:2], band_m[2:])
        else:
            wall = f"wall {' '.join(map(editing.format_number, band_m.tolist()))}"
            self._emit_edit(*editing.add_setup_statement(self.draft.text, wall))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Cancel a drawing tool or, with the select tool, insert a waypoint on the path."""
        if self.tool != "select":
            self.tool_cancelled.emit()
        elif (
            self._editable
            and not self._find_handles(pixel := _get_pixel(event))
            and (line := self._find_line(pixel, self._legs))
        ):
            self._add_point(*editing.split_leg(self.draft.text, line, *self._get_snapped_position(event)))

    def leaveEvent(self, event: QEvent) -> None:
        self.hovered.emit("")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.remove_selected()
        elif key == Qt.Key.Key_Escape:
            self._drag = self._rubber_band_m = None
            if self.tool == "select":
                self.selected.emit(None)
            else:
                self.tool_cancelled.emit()
        elif key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self.zoom(0.8 if key == Qt.Key.Key_Minus else 1.25)
        elif key in _ARROWS and self.selected_line and self._editable:
            line_handles = [handle for handle in self.draft.handles if handle.line == self.selected_line]
            self._move_handles(line_handles, np.multiply(_ARROWS[key], self.snap_m or 0.1))
            self._merge_undo = False
        else:
            super().keyPressEvent(event)

    @property
    def _editable(self) -> bool:
        return not (self.locked or self.stale)

    def _set_camera(self, camera: Camera) -> None:
        self.camera = camera
        self._auto_fit = False
        self._debounce_timer.start()
        self.update()

    def _show_band(self, band_m: Floats | None) -> None:
        self._rubber_band_m = band_m
        self.update()

    def _snap_point(self, point_m: Floats, event: QMouseEvent) -> Floats:
        ignores_grid = self.tool == "scale" or event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        step_m = (
            self.snap_m
            if self.snap_m and not ignores_grid
            else 10.0 ** -math.ceil(math.log10(self.camera.scale))
        )
        return np.round(point_m / step_m) * step_m

    def _get_snapped_position(self, event: QMouseEvent) -> Floats:
        return self._snap_point(self.camera.to_metres(_get_pixel(event)), event)

    def _find_handles(self, pixel: tuple[float, float]) -> list[DragHandle]:
        """Return the handle nearest to `pixel`, or else both ends of a wall there.

        The selected handle wins a tie.
        """
        handles = self.draft.handles
        if not handles:
            return []
        distance_px = np.hypot(
            *(self.camera.to_pixels(np.array([handle[3:] for handle in handles])) - pixel).T
        )
        distance_px -= [
            (handle.line == self.selected_line) + (handle.kind != "wall") / 2 for handle in handles
        ]
        if distance_px.min() <= _HIT_RADIUS_PX:
            return [handles[distance_px.argmin()]]
        site = self.draft.site
        walls = [
            (line, *wall[:4]) for line, wall in zip(site.lines[len(site.aps) :], site.walls, strict=True)
        ]
        line = self._find_line(pixel, np.array(walls).reshape(-1, 5))
        return [handle for handle in handles if handle.line == line]

    def _find_line(self, pixel: tuple[float, float], segments: Floats) -> int | None:
        """Return the script line of the segment within reach of `pixel`, or None.

        Each row of `segments` is (line, x0, y0, x1, y1), in metres.
        """
        start, end = (self.camera.to_pixels(segments[:, 1:].reshape(-1, 2, 2)) - pixel).transpose(1, 0, 2)
        direction = end - start
        fraction = (-(start * direction).sum(1) / np.maximum((direction**2).sum(1), 1e-9)).clip(0, 1)
        distance_px = np.hypot(*(start + fraction[:, None] * direction).T)
        return (
            int(segments[distance_px.argmin(), 0])
            if distance_px.min(initial=np.inf) <= _HIT_RADIUS_PX / 2
            else None
        )

    def _add_point(self, text: str, line: int) -> None:
        """Emit the edit, and drag the new point until the mouse button is released."""
        self._emit_edit(text, line)
        self._merge_undo = self.draft.text == text
        line_handles = [handle for handle in self.draft.handles if handle.line == line]
        if self._merge_undo and (line_handles):
            self._start_drag(line_handles, np.array(line_handles[0][3:]))

    def _start_drag(self, handles: list[DragHandle], anchor_m: Floats) -> None:
        def drag_handles(event: QMouseEvent) -> None:
            first_m = np.array(handles[0][3:])
            target_m = self._snap_point(first_m + self.camera.to_metres(_get_pixel(event)) - anchor_m, event)
            if self._editable and self.selected_line == handles[0].line:  # an undo may have intervened
                self._move_handles(handles, target_m - first_m)

        self._drag = drag_handles

    def _move_handles(self, handles: list[DragHandle], offset_m: Floats) -> None:
        values = {
            key: coordinate_m
            for handle in handles
            for key, coordinate_m in zip(handle.keys, offset_m + handle[3:], strict=True)
        }
        text = editing.set_values(self.draft.text, handles[0].line, values)
        if text != self.draft.text:
            self._emit_edit(text, handles[0].line)
            self._merge_undo |= self.draft.text == text

    def _emit_edit(self, text: str, line: int | None) -> None:
        self._auto_fit = False
        self.edited.emit(text, self._merge_undo, line)


def _get_pixel(event: QMouseEvent | QWheelEvent) -> tuple[float, float]:
    return event.position().x(), event.position().y()
