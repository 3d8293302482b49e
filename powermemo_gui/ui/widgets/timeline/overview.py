"""The time axis, above an overview of the whole run that marks the visible interval."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent

from powermemo_gui.charts.lanes import RailLane
from powermemo_gui.charts.scales import AXIS_HEIGHT_PX, GUTTER_PX, TimeViewport, VerticalScale, draw_time_axis
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.arrays import Floats
from powermemo_gui.runfile.envelope import compute_envelope
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.timeline.lanes_view import LanesView

_HEIGHT = 16


class TimelineOverview(SceneView):
    def __init__(self, lanes: LanesView) -> None:
        super().__init__("Overview of the whole run")
        self._lanes = lanes
        self._outline: tuple[object, Floats] | None = None
        self.setFixedHeight(AXIS_HEIGHT_PX + _HEIGHT + 2)
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.show_drawing(self._draw_all)
        lanes.moved.connect(self.update)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._lanes.pan(self._get_full_view().to_time_s(event.position().x()) - sum(self._lanes.view_s) / 2)

    def _get_full_view(self) -> TimeViewport:
        return TimeViewport(*self._lanes.extent_s, self._lanes.width())

    def _draw_all(self, scene: Scene) -> None:
        lanes = self._lanes
        full_view = self._get_full_view()
        colours = scene.colours
        top = AXIS_HEIGHT_PX + 1
        draw_time_axis(scene, lanes.view, 0)
        scene.add_text(colours.muted, 4, top + _HEIGHT / 2, "Whole run")
        left, right = np.floor(full_view.to_x(np.array(lanes.view_s)))
        scene.add_boxes(colours.stripe, GUTTER_PX, top, full_view.width, _HEIGHT)
        scene.add_boxes(colours.selected, left, top, right - left, _HEIGHT)
        if rail := next((lane for lane in lanes.lanes if isinstance(lane, RailLane)), None):
            if not self._outline or self._outline[0] != (rail, full_view):
                mean = compute_envelope(rail.signal, full_view.edges_s)[1].mean
                self._outline = (
                    (rail, full_view),
                    VerticalScale.from_extremes(mean, mean, top, _HEIGHT).to_y(mean),
                )
            bottom = np.full(full_view.width, float(top + _HEIGHT))
            scene.add_columns(
                colours.blend_with_panel(colours.muted, 0.55), GUTTER_PX, self._outline[1], bottom
            )
        scene.add_boxes(colours.accent, np.array([left - 1, max(right - 1, left + 1)]), top, 2, _HEIGHT)
