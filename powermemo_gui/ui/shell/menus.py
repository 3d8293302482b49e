"""The layout of the menu bar."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenuBar

from powermemo_gui.experiment.config.experiment import find_examples
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.shell.actions import WindowActions
from powermemo_gui.ui.widgets.commands import Command


class MenuBar(QMenuBar):
    """`actions_by_menu` maps a menu's title to its actions, for the list of shortcuts."""

    example_selected = Signal(object)  # Path
    recent_file_selected = Signal(object)  # Path

    def __init__(
        self, actions: WindowActions, page_actions: Sequence[QAction], preferences: Preferences
    ) -> None:
        super().__init__()
        self._preferences = preferences

        file_menu = self.addMenu("&File")
        file_menu.addAction(actions.new_experiment)
        self._examples_menu = file_menu.addMenu("E&xamples")
        self._examples_menu.aboutToShow.connect(self._populate_examples)
        file_menu.addAction(actions.open_files)
        self._recent_menu = file_menu.addMenu("Open &recent")
        self._recent_menu.aboutToShow.connect(self._populate_recent_files)
        file_menu.addActions([actions.save, actions.save_experiment_as])
        file_menu.addSeparator()
        file_menu.addActions(
            [actions.import_files, actions.page_commands[Command.EXPORT], actions.recover_run]
        )
        file_menu.addSeparator()
        file_menu.addAction(actions.quit)

        run_menu = self.addMenu("&Run")
        run_menu.addActions([actions.start_or_stop, actions.test_connection])
        run_menu.addSeparator()
        run_menu.addAction(actions.run_on_lab_bench)

        results_menu = self.addMenu("R&esults")
        results_menu.addAction(actions.page_commands[Command.COPY])
        results_menu.addAction(actions.focus_filter)
        results_menu.addAction(actions.page_commands[Command.WHOLE_RUN])
        results_menu.addSeparator()
        results_menu.addActions(actions.timeline_actions)

        view_menu = self.addMenu("&View")
        view_menu.addActions(page_actions)
        view_menu.addSeparator()
        view_menu.addMenu("&Theme").addActions(list(actions.themes.values()))

        help_menu = self.addMenu("&Help")
        help_menu.addActions([actions.show_shortcuts, actions.save_diagnostics, actions.show_about])

        self.actions_by_menu = {
            menu.menuAction().iconText(): menu.actions()
            for menu in (file_menu, run_menu, results_menu, view_menu)
        }

    def _populate_examples(self) -> None:
        self._examples_menu.clear()
        for name, path in find_examples().items():
            action = self._examples_menu.addAction(name)
            action.triggered.connect(lambda _=False, path=path: self.example_selected.emit(path))

    def _populate_recent_files(self) -> None:
        self._recent_menu.clear()
        for path in self._preferences.list_recent():
            action = self._recent_menu.addAction(str(path).replace("&", "&&"))
            action.triggered.connect(lambda _=False, path=path: self.recent_file_selected.emit(path))
        if self._recent_menu.isEmpty():
            self._recent_menu.addAction("Nothing yet").setEnabled(False)
