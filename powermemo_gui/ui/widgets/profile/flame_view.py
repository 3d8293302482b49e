"""A flame graph to zoom into and search."""

from PySide6.QtCore import QEvent, QPoint, Qt, Signal
from PySide6.QtGui import QHelpEvent, QKeyEvent, QMouseEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QScrollBar, QToolTip, QWidget

from powermemo_gui.charts.flame import ROW_PX, FlameGraph, FlameLayout, FlameStyle
from powermemo_gui.charts.scene import Scene
from powermemo_gui.core.arrays import Array
from powermemo_gui.core.calltree import Frame
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.controls import format_tooltip
from powermemo_gui.ui.widgets.layout import create_row

_LEGEND_PX = 20
_HINT = "Click to zoom; Esc for all"
_VISIBLE_CALLERS = 2


class FlameView(QWidget):
    """The zoom is stored as a call path, so it survives a change of weights or of tree."""

    zoomed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.flame: FlameGraph | None = None
        self.placed: FlameLayout | None = None
        self.matches: Array | None = None
        self.zoom = 0
        self.empty_text = ""
        self._marked: int | None = None
        self._path: list[Frame] = []
        self.canvas = SceneView("Flame graph")
        self.scroller = QScrollBar(Qt.Orientation.Vertical)
        self.canvas.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.canvas.show_drawing(self._draw_scene)
        self.scroller.valueChanged.connect(lambda _: self.canvas.update())
        self.setLayout(create_row(self.canvas, self.scroller, spacing=2, grow=self.canvas))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumHeight(3 * ROW_PX + _LEGEND_PX)

    def show_flame(self, flame: FlameGraph | None) -> None:
        self.flame = flame
        self.matches = None
        self._marked = None
        self.zoom = flame.tree.find(self._path) if flame else 0
        while flame and self.zoom and not flame.width[self.zoom]:
            self.zoom = int(flame.tree.parent[self.zoom])
        self._update_layout()

    def show_found(self, matches: Array | None) -> None:
        self.matches = matches
        self.canvas.update()

    def mark_node(self, node: int) -> None:
        """Outline `node` and scroll to it."""
        self._marked = node
        if self.flame and self.placed:
            if node not in self.placed.nodes:
                self.zoom_to(0)
            depth = int(self.flame.tree.depth[node])
            first = self.scroller.value()
            if not first <= depth < first + self.scroller.pageStep():
                self.scroller.setValue(depth - self.scroller.pageStep() // 2)
        self.canvas.update()

    def zoom_to(self, node: int) -> None:
        self.zoom = node
        self._path = self.flame.tree.path(node) if self.flame else []
        self._update_layout()
        self.scroller.setValue(len(self._path) - _VISIBLE_CALLERS)

    def find_node(self, point: QPoint) -> int | None:
        if not self.placed or point.y() < _LEGEND_PX:
            return None
        return self.placed.find_node(point.x(), (point.y() - _LEGEND_PX) // ROW_PX + self.scroller.value())

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            node = self.find_node(event.pos())
            text = self.flame.describe(node) if self.flame and node is not None else ""
            QToolTip.showText(event.globalPos(), format_tooltip(text), self)
            return True
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.ShortcutOverride
            and self._find_key_target(event) is not None
        ):
            event.accept()  # the page around it may have shortcuts for the same keys
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.RightButton and self.flame:
            self._navigate_to(max(int(self.flame.tree.parent[self.zoom]), 0))
        elif (node := self.find_node(event.position().toPoint())) is not None:
            self._navigate_to(node)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Ignore the second click: the first one zoomed, so another box is now under the pointer."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        node = self._find_key_target(event)
        if node is None:
            super().keyPressEvent(event)
        else:
            self._navigate_to(node)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scroller.event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def _navigate_to(self, node: int) -> None:
        self.zoom_to(node)
        self.zoomed.emit(node)

    def _find_key_target(self, event: QKeyEvent) -> int | None:
        """Return the node that the key selects, or None for another key.

        Up is the caller, Down the costliest callee, Left and Right the siblings, and Escape the root.
        """
        keys = Qt.Key
        key = event.key()
        if not self.flame or key not in (
            keys.Key_Escape,
            keys.Key_Up,
            keys.Key_Down,
            keys.Key_Left,
            keys.Key_Right,
        ):
            return None
        flame = self.flame
        zoom = self.zoom
        if key in (keys.Key_Escape, keys.Key_Up):
            return max(int(flame.tree.parent[zoom]), 0) if key == keys.Key_Up else 0
        parent = zoom if key == keys.Key_Down else flame.tree.parent[zoom]
        nodes = ((flame.tree.parent == parent) & (flame.width > 0)).nonzero()[0]
        if key == keys.Key_Down:
            return int(nodes[flame.width[nodes].argmax()]) if len(nodes) else zoom
        distance = (flame.left[nodes] - flame.left[zoom]) * (1 if key == keys.Key_Right else -1)
        return int(nodes[distance > 0][distance[distance > 0].argmin()]) if (distance > 0).any() else zoom

    def _update_layout(self) -> None:
        self.placed = self.flame.compute_layout(self.canvas.width(), self.zoom) if self.flame else None
        rows = int(self.placed.row.max(initial=0)) + 1 if self.placed else 0
        visible_rows = max((self.height() - _LEGEND_PX) // ROW_PX, 1)
        self.scroller.setPageStep(visible_rows)
        self.scroller.setRange(0, max(rows - visible_rows, 0))
        self.scroller.setEnabled(rows > visible_rows)
        self.canvas.update()

    def _draw_scene(self, scene: Scene) -> None:
        if not (self.flame and self.placed and len(self.placed.nodes)):
            scene.add_text(
                scene.colours.muted, scene.width / 2, scene.height / 2, self.empty_text, "middle", scene.width
            )
            return
        scene.add_legend(2, _LEGEND_PX / 2 - 1, self.flame.list_legend_entries(scene.colours))
        if scene.width > 560:
            scene.add_text(scene.colours.muted, scene.width - 2, _LEGEND_PX / 2 - 1, _HINT, "end")
        self.flame.draw(
            scene, self.placed, FlameStyle(self.scroller.value(), _LEGEND_PX, self.matches, self._marked)
        )
