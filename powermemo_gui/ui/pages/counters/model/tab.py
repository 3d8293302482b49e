"""The Power model tab."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.layout import create_column

if TYPE_CHECKING:
    from powermemo_gui.ui.pages.counters.model.wizard import ModelWizard


class ModelTab(QWidget):
    """Builds the wizard on first use, to shorten start-up."""

    status_message = Signal(str)
    training_requested = Signal()
    model_selected = Signal(object)

    def __init__(self, tasks: TaskRunner, preferences: Preferences) -> None:
        super().__init__()
        self._tasks = tasks
        self._preferences = preferences
        self._wizard: ModelWizard | None = None
        self._layout = create_column()
        self.setLayout(self._layout)

    @property
    def wizard(self) -> ModelWizard:
        if self._wizard is None:
            from powermemo_gui.ui.pages.counters.model.wizard import ModelWizard

            self._wizard = ModelWizard(self._tasks, self._preferences)
            self._wizard.status_message.connect(self.status_message)
            self._wizard.model_selected.connect(self.model_selected)
            self._wizard.runs.record.clicked.connect(self.training_requested)
            self._layout.addWidget(self._wizard)
        return self._wizard

    def set_training_run(self, path: Path) -> None:
        """Select the run at `path` as the source of training rows."""
        self.wizard.runs.run.set_path(path)

    def showEvent(self, event: QShowEvent) -> None:
        self.wizard.show()
        super().showEvent(event)
