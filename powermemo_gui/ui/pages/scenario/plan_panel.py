"""The floor plan with its tools, its image and the properties of the selection."""

import math
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QComboBox, QFileDialog, QInputDialog, QToolButton

from powermemo_gui.core.arrays import Floats
from powermemo_gui.core.errors import InputError
from powermemo_gui.mobility import editing
from powermemo_gui.ui.pages.scenario.background import read_image
from powermemo_gui.ui.pages.scenario.plan_view import PlanView, Tool
from powermemo_gui.ui.pages.scenario.properties import PropertyBar
from powermemo_gui.ui.widgets.controls import create_tool_button
from powermemo_gui.ui.widgets.layout import STRETCH, Card, create_column, create_row, wrap_layout

_TOOLS: dict[Tool, tuple[str, str]] = {
    "select": (
        "Select",
        "Drag things or the floor. The wheel zooms. A double click on the path adds a waypoint.",
    ),
    "ap": ("Access point", "Click to place an access point."),
    "wall": ("Wall", "Drag from one end of the wall to the other. Shift leaves the grid."),
    "waypoint": ("Waypoint", "Each click adds a waypoint after the chosen one. Escape ends that."),
    "scale": ("Set scale", "Drag along something in the image whose length you know."),
}
_INITIAL_WIDTH_M = 30


class PlanPanel(Card):
    status_message = Signal(str)
    input_rejected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.view = PlanView()
        self.properties = PropertyBar()
        self.directory: Path | None = None
        self.tools: dict[Tool, QToolButton] = {
            tool: create_tool_button(text, partial(self.select_tool, tool), tip)
            for tool, (text, tip) in _TOOLS.items()
        }
        group = QButtonGroup(self)
        for tool_selector in self.tools.values():
            tool_selector.setCheckable(True)
            group.addButton(tool_selector)
        self.tools["select"].setChecked(True)
        self.snap = QComboBox()
        for step_m in (0, 0.1, 0.25, 0.5, 1, 5):
            self.snap.addItem(f"Snap {step_m:g} m" if step_m else "No snap", step_m)
        self.snap.setCurrentIndex(self.snap.findData(self.view.snap_m))
        self.snap.setAccessibleName("Snap to a grid")
        self.snap.currentIndexChanged.connect(lambda: setattr(self.view, "snap_m", self.snap.currentData()))
        self.image_button = create_tool_button(
            "Image…", self._browse_image, "Lay a picture of the floor under the plan"
        )
        self.delete_button = create_tool_button(
            "Delete", self.view.remove_selected, "Remove what is chosen (Del)"
        )
        *drawing, scale = self.tools.values()
        self._editing = wrap_layout(
            create_row(*drawing, self.image_button, scale, self.delete_button, spacing=2)
        )
        zooms = (
            create_tool_button("−", partial(self.view.zoom, 0.8), "Zoom out"),
            create_tool_button("+", partial(self.view.zoom, 1.25), "Zoom in"),
            create_tool_button("Fit", self.view.fit_view, "Show everything"),
        )
        tools = create_row(self._editing, STRETCH, self.snap, *zooms, spacing=2)
        self.set_content(
            create_column(tools, self.view, self.properties, spacing=6, grow=self.view), margin=8
        )
        self.view.tool_cancelled.connect(partial(self.select_tool, "select"))
        self.view.measured.connect(self._rescale_image)
        self.view.hovered.connect(
            lambda text: self.status_message.emit(text and f"{text}     {_TOOLS[self.view.tool][1]}")
        )
        self.properties.input_rejected.connect(self.input_rejected)

    def select_tool(self, tool: Tool) -> None:
        self.view.tool = tool
        self.tools[tool].setChecked(True)
        self.view.setFocus()
        self.status_message.emit(_TOOLS[tool][1])

    def show_selection(self, line: int | None) -> None:
        view = self.view
        view.selected_line = line
        view.update()
        self.properties.show_line(view.draft, line)
        self.delete_button.setEnabled(line is not None)
        self.tools["scale"].setEnabled(view.picture is not None)
        for part in (self._editing, self.properties):
            part.setEnabled(not (view.locked or view.stale))

    def use_image(self, path: Path) -> None:
        try:
            read_image.cache_clear()
            read_image(path)
        except InputError as error:
            self.input_rejected.emit(str(error))
            return
        name = (
            path.relative_to(self.directory)
            if self.directory and path.is_relative_to(self.directory)
            else path
        )
        plan = f"plan {editing.quote_text(name.as_posix())} at 0 0 width {_INITIAL_WIDTH_M} m"
        self.view.edited.emit(editing.set_setup_statement(self.view.draft.text, plan), False, None)
        self.view.fit_view()
        self.select_tool("scale")

    def _browse_image(self) -> None:
        images = "Images (*.png *.jpg *.jpeg *.svg *.bmp *.gif *.webp)"
        if name := QFileDialog.getOpenFileName(self, "A picture of the floor", "", images)[0]:
            self.use_image(Path(name))

    def _rescale_image(self, start_m: Floats, end_m: Floats) -> None:
        drawn_m = math.dist(start_m, end_m)
        view = self.view
        real_m, accepted = QInputDialog.getDouble(
            self, "Set the scale", "How long is that really, in metres?", drawn_m, 0.01, 100_000, 2
        )
        self.select_tool("select")
        if accepted and (plan := view.draft.find_statement("plan")):
            width = {"width": plan[1].get_number("width") * real_m / drawn_m}
            view.edited.emit(editing.set_values(view.draft.text, plan[0], width), False, plan[0])
            view.fit_view()
