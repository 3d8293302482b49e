"""The buttons that open, save, undo and redo a scenario."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QMenu, QToolButton, QWidget

from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.files import get_resource_path, save_text
from powermemo_gui.core.text import read_text
from powermemo_gui.mobility.editing import rebase_file_paths
from powermemo_gui.mobility.scenario import MAX_SCRIPT_BYTES, SCENARIO_EXTENSION
from powermemo_gui.ui.forms.scenario_editor import ScenarioEditor
from powermemo_gui.ui.widgets.controls import create_tool_button
from powermemo_gui.ui.widgets.layout import STRETCH, create_row
from powermemo_gui.ui.widgets.message_boxes import choose_save_path

_FILTER = f"Scenarios (*{SCENARIO_EXTENSION});;All files (*)"


class ScenarioFileBar(QWidget):
    """Opening a file is an undoable edit, so it needs no confirmation."""

    opened = Signal()
    status_message = Signal(str)
    failed = Signal(str)

    def __init__(self, script: ScenarioEditor) -> None:
        super().__init__()
        self._script = script
        examples = create_tool_button("Examples", lambda: None)
        self.examples = QMenu(self)
        examples.setMenu(self.examples)
        examples.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        for path in sorted(get_resource_path("examples").glob(f"*{SCENARIO_EXTENSION}")):
            self.examples.addAction(path.stem.capitalize(), partial(self.open, path))
        self.undo = create_tool_button("Undo", script.undo, "Ctrl+Z")
        self.redo = create_tool_button("Redo", script.redo, "Ctrl+Y")
        for history_button, available in (
            (self.undo, script.undoAvailable),
            (self.redo, script.redoAvailable),
        ):
            history_button.setEnabled(False)
            available.connect(history_button.setEnabled)
        copy = create_tool_button(
            "Save as…", self.save_as, "As a file of its own. Ctrl+S saves it with the experiment"
        )
        self.setLayout(
            create_row(
                examples,
                create_tool_button("Open…", self._browse_scenario),
                copy,
                STRETCH,
                self.undo,
                self.redo,
                spacing=2,
            )
        )

    def open(self, path: Path) -> None:
        try:
            text = "\n".join(read_text(path, MAX_SCRIPT_BYTES).splitlines()) + "\n"
        except (PowerMemoError, OSError) as error:
            self.failed.emit(format_error(error))
            return
        script = self._script
        directory = path.resolve().parent
        if not script.get_text().strip():
            script.directory = directory
        script.replace_text(rebase_file_paths(text, directory, script.directory))
        script.replaced = True
        script.go_to_line(1)
        self.opened.emit()

    def save_as(self) -> None:
        try:
            if path := choose_save_path(self, "Save the scenario", f"walk{SCENARIO_EXTENSION}", _FILTER):
                save_text(
                    path,
                    rebase_file_paths(self._script.get_text(), self._script.directory, path.resolve().parent),
                )
                self.status_message.emit(f"Saved {path}.")
        except (PowerMemoError, OSError) as error:
            self.failed.emit(format_error(error))

    def _browse_scenario(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open a scenario", "", _FILTER)[0]:
            self.open(Path(name))
