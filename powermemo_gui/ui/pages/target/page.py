"""The target's settings, beside the checklist of what it supports."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.core.table import Table
from powermemo_gui.experiment.bench_tools.checks import check_connection
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.target.deploy.markers import save_markers
from powermemo_gui.ui.services.prompts import TaskPrompt
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.checklist_view import ChecklistView
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, create_button
from powermemo_gui.ui.widgets.layout import (
    STRETCH,
    ScrollArea,
    Splitter,
    create_card,
    create_column,
    create_row,
    wrap_layout,
)

_UNTESTED = "Name a target and press Test connection.\nNothing is installed or left on it."
_MARKERS_HELP = (
    'Mark code blocks with pmemo_begin("name") and pmemo_end() in C or C++, with pmemo.block("name") '
    "in Python, or pmemo-mark begin name and pmemo-mark end in the run script."
)


class TargetPage(Splitter):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__("target")
        self._state = state
        experiment = state.experiment_form
        self.test_button = create_button(
            "Test connection", self.test_connection, "Try everything that a run needs (Ctrl+T)"
        )
        self._host_label = ElidedLabel(role="muted")
        self._checklist = ChecklistView(_UNTESTED)
        settings = ScrollArea()
        settings.setWidget(wrap_layout(create_column(experiment.target, STRETCH)))
        title = create_row(Label("Target", "title"), Label("Saved with the experiment", "muted"), STRETCH)
        self.addWidget(create_card(create_column(title, settings, spacing=2, grow=settings)))
        heading = create_row(
            Label("Checklist", "title"), self._host_label, self.test_button, grow=self._host_label
        )
        hint = Label(_MARKERS_HELP, "muted", wrap=True)
        markers = create_row(hint, create_button("Save marker files…", self._save_markers), grow=hint)
        checks = create_card(create_column(heading, self._checklist, markers, grow=self._checklist))
        profiling = create_card(
            create_column(Label("Functions and counters", "heading"), experiment.target.profiling)
        )
        self.addWidget(wrap_layout(create_column(checks, profiling, grow=checks)))
        self.setStretchFactor(1, 1)
        self.setSizes([420, 840])
        experiment.target.host.returnPressed.connect(self.test_button.click)
        state.observe_recording(self.set_recording)

    @property
    def checks(self) -> Table | None:
        return self._checklist.checks

    def set_recording(self, recording: bool) -> None:
        self.setEnabled(not recording)  # a test would disturb the measurement

    def test_connection(self) -> None:
        try:
            experiment = self._state.experiment_form.build_experiment()
            bench = load_bench(experiment.bench, experiment.target)
        except (PowerMemoError, OSError) as error:
            self._show_error(format_error(error))
            return
        self.test_button.setEnabled(False)
        self._host_label.setText(bench.target.host)
        self._checklist.show_text("Testing…")
        self._state.tasks.start(
            self,
            "Connecting",
            lambda progress: check_connection(bench, TaskPrompt(self._state.prompts, progress)),
            self._show_checks,
            self._show_error,
        )

    def _show_checks(self, checks: Table) -> None:
        self.test_button.setEnabled(True)
        self._checklist.show_checks(checks)

    def _show_error(self, problem: str) -> None:
        self.test_button.setEnabled(True)
        self._checklist.show_text(problem, "bad")

    def _save_markers(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Save the marker files in"):
            try:
                self._state.status_message.emit(save_markers(Path(directory)))
            except (PowerMemoError, OSError) as error:
                self._state.error_message.emit(
                    format_error(error).replace("replace it with --force", "delete it")
                )
