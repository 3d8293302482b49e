"""Drawing the walls, path, access points and position marker on the plan."""

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from powermemo_gui.charts.colours import Theme
from powermemo_gui.core.arrays import Floats
from powermemo_gui.mobility.draft import ScenarioDraft
from powermemo_gui.mobility.editing import find_pause_line
from powermemo_gui.ui.pages.scenario.camera import Camera

_MAX_DETAILED_LEGS = 40
_ARROW = np.array([[-7, 4.5, 0, 0], [-7, -4.5, 0, 0]]).reshape(-1, 2)


class PlanPainter:
    """Large sets of lines are drawn without antialiasing, which takes a tenth of the time."""

    def __init__(self, painter: QPainter, camera: Camera, colours: Theme) -> None:
        self._painter = painter
        self._camera = camera
        self._colours = colours

    def draw_plan(self, draft: ScenarioDraft, legs: Floats, selected: int | None) -> None:
        colours = self._colours
        site = draft.site
        walls = np.array([wall[:4] for wall in site.walls]).reshape(-1, 4)
        is_selected = np.array(site.lines[len(site.aps) :]) == selected
        self.draw_segments(walls[is_selected], colours.panel, 9)
        self.draw_segments(walls, colours.text, 4)
        self.draw_segments(legs[legs[:, 0] == selected, 1:], colours.panel, 7)
        self.draw_segments(legs[:, 1:], colours.path, 2 if len(legs) <= _MAX_DETAILED_LEGS else 1)
        self._draw_arrows(
            legs[:, 1:] if len(legs) <= _MAX_DETAILED_LEGS else legs[legs[:, 0] == selected, 1:]
        )
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        points = self._camera.to_pixels(
            np.array([handle[3:] for handle in draft.handles]).reshape(-1, 2)
        ).tolist()
        is_dense = len(legs) > _MAX_DETAILED_LEGS
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(colours.path))
        for handle, (x, y) in zip(draft.handles, points, strict=True):
            if is_dense and handle.kind == "move":
                self._painter.drawEllipse(QPointF(x, y), 3.5, 3.5)
        for handle, (x, y) in sorted(
            zip(draft.handles, points, strict=True), key=lambda item: item[0].kind == "ap"
        ):
            line = handle.line
            statement = draft.statements[handle.line]
            if handle.kind == "ap":
                self._draw_access_point(QPointF(x, y), statement.get_text("name") or "", line == selected)
            elif handle.kind == "plan" or (handle.kind == "wall" and line == selected):
                self._set_style(colours.panel, colours.text, 1.5)
                self._painter.drawRect(QRectF(x - 4.5, y - 4.5, 9, 9))
            elif handle.kind != "wall" and (line == selected or handle.kind == "start" or not is_dense):
                self._set_style(colours.path if line == selected else colours.panel, colours.path, 2)
                self._painter.drawEllipse(QPointF(x, y), *[7.0 if line == selected else 5.0] * 2)
                pause = find_pause_line(draft.statements, line)
                labels = ["start"] if handle.kind == "start" else []
                labels += [f"wait {draft.statements[pause].get_number('time'):g} s"] if pause else []
                self._draw_label(QPointF(x, y + 11), ", ".join(labels))

    def draw_marker(self, x_m: float, y_m: float) -> None:
        self._set_style(self._colours.accent, self._colours.panel, 3)
        self._painter.drawEllipse(QPointF(*self._camera.to_pixels((x_m, y_m))), 9, 9)

    def draw_segments(self, ends_m: Floats, colour: str, width: float) -> None:
        self._draw_pixel_segments(self._camera.to_pixels(ends_m.reshape(-1, 2)), colour, width)

    def _draw_pixel_segments(self, ends: Floats, colour: str, width: float) -> None:
        if len(ends):
            self._painter.setRenderHint(
                QPainter.RenderHint.Antialiasing, len(ends) <= 4 * _MAX_DETAILED_LEGS or width <= 1
            )
            self._painter.setPen(QPen(QColor(colour), width))
            self._painter.drawLines([QLineF(*coordinates) for coordinates in ends.reshape(-1, 4).tolist()])

    def _draw_arrows(self, legs_m: Floats) -> None:
        ends = self._camera.to_pixels(legs_m.reshape(-1, 2, 2)) @ np.array([1, 1j])
        start = ends[:, :1]
        direction = np.diff(ends)
        long = np.abs(direction[:, 0]) > 30
        start = start[long]
        direction = direction[long]
        tips = start + 0.6 * direction + direction / np.abs(direction) * (_ARROW @ np.array([1, 1j]))
        self._draw_pixel_segments(np.stack([tips.real, tips.imag], -1).reshape(-1, 2), self._colours.path, 2)

    def _draw_access_point(self, centre: QPointF, name: str, selected: bool) -> None:
        colours = self._colours
        painter = self._painter
        self._set_style(colours.accent if selected else colours.text, colours.panel, 2)
        painter.drawEllipse(centre, 12, 12)
        self._set_style(colours.panel, colours.panel, 1.5)
        source = centre + QPointF(0, 4.5)
        painter.drawEllipse(source, 1, 1)
        for radius in (5.5, 10):
            painter.drawArc(
                QRectF(source.x() - radius, source.y() - radius, 2 * radius, 2 * radius), 768, 1344
            )
        self._draw_label(centre + QPointF(0, -32), name[:30])

    def _draw_label(self, top: QPointF, text: str) -> None:
        if text:
            width = self._painter.fontMetrics().horizontalAdvance(text) + 10
            box = QRectF(top.x() - width / 2, top.y(), width, 17)
            self._set_style(self._colours.panel, self._colours.line, 1)
            self._painter.drawRoundedRect(box, 3, 3)
            self._painter.setPen(self._colours.text)
            self._painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def _set_style(self, fill: str, outline: str, width: float) -> None:
        self._painter.setBrush(QColor(fill))
        self._painter.setPen(QPen(QColor(outline), width))
