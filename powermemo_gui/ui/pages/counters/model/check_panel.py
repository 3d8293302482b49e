"""A saved model against a table of measurements."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from powermemo_gui.analysis.model.checking import ModelCheck
from powermemo_gui.importers.model_tables.jobs import check_model
from powermemo_gui.ui.pages.counters.model.errors_view import ErrorsView
from powermemo_gui.ui.pages.counters.model.table_source import TABLES
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.controls import Label, PathField, create_button, create_field_label
from powermemo_gui.ui.widgets.layout import create_card, create_column, create_row


class CheckPanel(QWidget):
    started = Signal()
    failed = Signal(str)

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._tasks = tasks
        self.model = PathField("Model", "Models (*.json);;All files (*)", "model.json")
        self.table = PathField(
            "Table", f"Runs (*.h5);;{TABLES}", "a run, or a table with the columns that it was trained on"
        )
        self.check_button = create_button("Check", self._start_check)
        self.errors = ErrorsView()
        self.notes = Label(role="caution", wrap=True)
        self.errors.empty_text = "Choose a model and a table, and press Check."
        for field in (self.model, self.table):
            field.changed.connect(self._clear_result)
        results = create_row()
        results.addWidget(create_card(create_column(self.errors, self.notes, grow=self.errors)), 2)
        results.addWidget(create_card(create_column(self.errors.plot), 4), 1)
        files = create_row(
            create_field_label(self.model, "Model"),
            self.model,
            create_field_label(self.table, "Data"),
            self.table,
            self.check_button,
        )
        self.setLayout(create_column(files, results, grow=results))

    def _clear_result(self) -> None:
        self._tasks.cancel(self)
        self._show_check(None)

    def _start_check(self) -> None:
        self._clear_result()
        self.started.emit()
        model = self.model.path()
        table = self.table.path()
        if model and (table):
            self._tasks.start(
                self, "Checking", lambda _: check_model(model, table), self._show_check, self.failed.emit
            )
        else:
            self.failed.emit("Choose both a model and a table.")

    def _show_check(self, check: ModelCheck | None) -> None:
        self.errors.show_check(check)
        self.notes.setText(" ".join(check.notes) if check else "")
