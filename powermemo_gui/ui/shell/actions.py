"""Every command of the main window as a QAction, with its menu text and shortcut."""

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QActionGroup

from powermemo_gui.ui import theme
from powermemo_gui.ui.widgets.commands import Command


class WindowActions(QObject):
    """The menus lay these out, and the main window connects them."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.new_experiment = self._create_action("&New experiment", "Ctrl+N")
        self.open_files = self._create_action("&Open…", "Ctrl+O")
        self.save = self._create_action("&Save", "Ctrl+S")
        self.save_experiment_as = self._create_action("Save experiment &as…", "Ctrl+Shift+S")
        self.import_files = self._create_action("&Import…", "Ctrl+I")
        self.recover_run = self._create_action("Re&cover run file")
        self.quit = self._create_action("&Quit", "Ctrl+Q")

        self.start_or_stop = self._create_action("&Start or stop", "F5")
        self.test_connection = self._create_action("&Test connection", "Ctrl+T")
        self.run_on_lab_bench = self._create_action("Run on &lab bench…", "Ctrl+F5")

        self.focus_filter = self._create_action("&Filter", "Ctrl+F")
        self.zoom_to_range = self._create_action("&Zoom to the range", "Ctrl+R")
        self.go_to_peak = self._create_action("Go to the pea&k", "Ctrl+K")
        self.name_range = self._create_action("&Name the range…", "Ctrl+B")
        self.next_slice = self._create_action("Ne&xt slice or call", "F3")
        self.previous_slice = self._create_action("&Previous slice or call", "Shift+F3")
        self.edit_alignment = self._create_action("&Alignment…", "Ctrl+G")
        self.toggle_logarithmic = self._create_action("&Logarithmic power", "Ctrl+L")

        self.show_shortcuts = self._create_action("&Shortcuts", "F1")
        self.save_diagnostics = self._create_action("Save &diagnostics…")
        self.show_about = self._create_action("&About")

        self.page_commands = {
            command: self._create_action(command.menu_text, command.shortcut) for command in Command
        }
        self.themes = {name: self._create_action(name) for name in theme.CHOICES}
        theme_group = QActionGroup(self)
        for action in self.themes.values():
            action.setCheckable(True)
            theme_group.addAction(action)
        self.set_run_actions_enabled(False)

    @property
    def timeline_actions(self) -> list[QAction]:
        return [
            self.zoom_to_range,
            self.go_to_peak,
            self.name_range,
            self.next_slice,
            self.previous_slice,
            self.edit_alignment,
            self.toggle_logarithmic,
        ]

    def set_run_actions_enabled(self, enabled: bool) -> None:
        """Enable or disable the actions that need an open run."""
        for action in (self.recover_run, *self.timeline_actions):
            action.setEnabled(enabled)

    def _create_action(self, text: str, shortcut: str = "") -> QAction:
        action = QAction(text, self)
        action.setShortcut(shortcut)
        return action
