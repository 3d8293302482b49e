"""One profile, or the difference between two."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.layout import create_column

if TYPE_CHECKING:
    from powermemo_gui.ui.pages.profiles.content import ProfilesContent


class ProfilesPage(QWidget):
    """Shows the open run, if it has call stacks, until the user selects other files."""

    def __init__(self, state: ApplicationState) -> None:
        super().__init__()
        self._state = state
        self._default_path: Path | None = None
        self._layout = create_column()
        self.setLayout(self._layout)

    @cached_property
    def content(self) -> ProfilesContent:
        """The page's widgets, built on first use to shorten start-up."""
        from powermemo_gui.ui.pages.profiles.content import ProfilesContent

        content = ProfilesContent(self._state.tasks)
        content.status_message.connect(self._state.status_message)
        self._layout.addWidget(content)
        self._state.preferences.restore_splitters(content)
        return content

    def open(self, paths: list[Path]) -> None:
        """Show the stack files that were dropped on the window or named on the command line."""
        self.content.open(paths)

    def showEvent(self, event: QShowEvent) -> None:
        self.content.show()
        run = self._state.run
        run_path = run.file.path if run and run.has_records("samples") else None
        options = self.content.options_bar
        user_selected_files = options.a.path() not in (None, self._default_path) or options.b.path()
        if run_path != self._default_path and not user_selected_files:
            self._default_path = run_path
            self.content.open([run_path] if run_path else [])
