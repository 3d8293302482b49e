"""Editing, testing and saving the experiment's bench."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog

from powermemo_gui.core.errors import InputError, PowerMemoError, format_error
from powermemo_gui.core.table import Table
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.bench_tools.calibration import CalibrationResult, calibrate_attenuator
from powermemo_gui.experiment.bench_tools.checks import TablePath
from powermemo_gui.experiment.bench_tools.zeroing import ZeroResult, zero_rail
from powermemo_gui.experiment.config.bench import Bench, load_bench
from powermemo_gui.experiment.config.bench_draft import BenchDraft
from powermemo_gui.experiment.config.bench_file import is_built_in
from powermemo_gui.experiment.config.drivers import find_devices
from powermemo_gui.ui.pages.bench.editor import BenchEditor
from powermemo_gui.ui.pages.bench.manual_panel import ManualPanel
from powermemo_gui.ui.pages.bench.monitor import BenchMonitor
from powermemo_gui.ui.services.prompts import TaskPrompt
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, create_button
from powermemo_gui.ui.widgets.layout import Splitter, create_card, create_column, create_row, wrap_layout
from powermemo_gui.ui.widgets.message_boxes import choose_save_path, confirm_discard

_FILTER = "Benches (*.toml)"


class BenchPage(Splitter):
    def __init__(self, state: ApplicationState) -> None:
        super().__init__("bench")
        self._state = state
        self._experiment_form = state.experiment_form
        self._tasks = state.tasks
        self.editor = BenchEditor()
        self.monitor = BenchMonitor(self.build_bench, state.tasks, state.prompts)
        self.manual = ManualPanel(self._load_active_bench, state.session, state.tasks)
        self._file_label = ElidedLabel(role="muted")
        self.problem = Label(role="caution", wrap=True)
        self.save_button = create_button("Save", self.save)
        buttons = (
            create_button("New", self.create_bench),
            create_button("Open…", self.browse_bench),
            self.save_button,
        )
        heading = create_row(Label("Bench", "title"), self._file_label, *buttons, grow=self._file_label)
        self._editor_card = create_card(create_column(heading, self.editor, self.problem, grow=self.editor))
        self.addWidget(self._editor_card)
        self.addWidget(wrap_layout(create_column(self.monitor, self.manual, grow=self.monitor)))
        self.setStretchFactor(1, 1)
        self.setSizes([640, 620])
        self.editor.edited.connect(self._on_edited)
        self.editor.input_rejected.connect(state.error_message)
        self.editor.test_requested.connect(self.monitor.test_instruments)
        self.editor.zero_requested.connect(self.zero_rail)
        self.editor.calibration_requested.connect(self.calibrate_attenuator)
        self.editor.discovery_requested.connect(self.find_devices)
        self.monitor.status_message.connect(state.status_message)
        state.release_bench = self.release_bench
        state.observe_recording(self.set_recording)

    @property
    def draft(self) -> BenchDraft:
        return self.editor.draft

    def build_bench(self) -> Bench:
        """Return the bench that the draft describes. Raises InputError, naming the form's fields."""
        try:
            return self.draft.build_bench(self._experiment_form.target.build_settings())
        except InputError as error:
            raise InputError(self.editor.replace_setting_keys(str(error))) from None

    def reload_bench(self) -> None:
        """Load the experiment's bench file again, unless the draft has unsaved changes."""
        if not self.draft.is_modified:
            try:
                self._show_draft(BenchDraft(self._experiment_form.bench.path()))
            except (PowerMemoError, OSError) as error:
                self._show_draft(BenchDraft())
                self._show_error(format_error(error))

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.reload_bench()
        super().showEvent(event)

    def set_recording(self, recording: bool) -> None:
        for part in (self._editor_card, self.monitor, self.manual.supply):
            part.setEnabled(not recording)

    def release_bench(self) -> bool:
        """Release the instruments, after asking to save or discard changes, which a run would not use.

        Return False if the user cancels.
        """
        if self.draft.is_modified:
            if not confirm_discard(self, "The bench has changes that are not saved.", self.save):
                return False
            self.editor.draft = BenchDraft()
            self.reload_bench()
        self.monitor.stop_preview()
        return True

    def create_bench(self) -> None:
        self.open(None)

    def browse_bench(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open a bench", str(self.draft.path or ""), _FILTER)[0]:
            self.open(Path(name))

    def open(self, path: Path | None) -> None:
        if self.release_bench():
            self._experiment_form.bench.set_path(path)
            self.reload_bench()

    def save(self) -> bool:
        """Save the draft, asking for a path if it has none or is built in. Return whether it was saved."""
        path = self.draft.path
        try:
            if self.problem.isVisible():
                self._state.status_message.emit(
                    "The bench was not saved. Correct what it says below the form."
                )
                return False
            if not path or is_built_in(path):
                path = choose_save_path(self, "Save the bench", "bench.toml", _FILTER)
            if not path:
                return False
            self.draft.save(path.absolute())
        except (PowerMemoError, OSError) as error:
            self._state.error_message.emit(format_error(error))
            return False
        self._experiment_form.bench.set_path(self.draft.path)
        self._show_draft(self.draft)
        self._state.status_message.emit(f"Saved {self.draft.path}.")
        self._state.bench_saved.emit()
        return True

    def find_devices(self) -> None:
        self.monitor.stop_preview()
        self._tasks.start(
            (self, "find"), "Looking for devices", lambda _: find_devices(), self._show_discovered_devices
        )

    def zero_rail(self, rail: str) -> None:
        self._measure_settings(("rails", rail), "Zeroing", zero_rail)

    def calibrate_attenuator(self, attenuator: str) -> None:
        self._measure_settings(("attenuators", attenuator), "Calibrating", calibrate_attenuator)

    def _measure_settings(
        self,
        part: TablePath,
        stage: str,
        measure: Callable[[Bench, str, UserPrompt], ZeroResult | CalibrationResult],
    ) -> None:
        """Run `measure` in the background, and store the resulting settings in the draft of `part`."""
        self.monitor.stop_preview()
        try:
            bench = self.build_bench()
            draft = self.draft
        except PowerMemoError as error:
            self._state.error_message.emit(str(error))
            return
        self._tasks.start(
            self.monitor,
            stage,
            lambda progress: measure(bench, part[1], TaskPrompt(self._state.prompts, progress)),
            lambda result: self._apply_measured_settings(draft, part, result),
            lambda problem: self.monitor.show_text(problem.replace(" (--yes in a script)", ""), "bad"),
        )

    def _apply_measured_settings(
        self, draft: BenchDraft, part: TablePath, result: ZeroResult | CalibrationResult
    ) -> None:
        if draft is self.draft and part in draft.list_parts():
            draft.get_table(part).update(result.settings)
            self._show_draft(draft)
            role = "caution" if isinstance(result, CalibrationResult) and result.leaks else "good"
            self.monitor.show_text(f"{result.summary}\nSave the bench to keep that.", role)

    def _show_discovered_devices(self, result: Table) -> None:
        self.editor.show_found(result)
        summary = (
            f"Found, and now under Add: {', '.join(result.column('device'))}."
            if len(result)
            else "No device was found."
        )
        lines = [
            summary,
            "Instruments on a network, GPIB or a serial port are added by their address.",
            *result.notes,
        ]
        self.monitor.show_text("\n\n".join(lines))

    def _load_active_bench(self) -> Bench:
        return (
            self.build_bench()
            if self.draft.fields
            else load_bench(None, self._experiment_form.target.build_settings())
        )

    def _show_draft(self, draft: BenchDraft) -> None:
        changed = draft.fields != self.draft.fields
        self.editor.show_draft(draft)
        self._update_status()
        if changed and self.monitor.session.recorder:
            self.monitor.invalidate_results()

    def _on_edited(self) -> None:
        self._update_status()
        self.monitor.invalidate_results()

    def _update_status(self) -> None:
        draft = self.draft
        name = draft.path.name if draft.path else "new" if draft.fields else "none yet"
        self._file_label.setText(f"{name}, edited" if draft.is_modified else name)
        try:
            self.build_bench()
            self._show_error("")
        except PowerMemoError as error:
            self._show_error(str(error))
        virtual = "virtual" in draft.fields or not (draft.fields or self._experiment_form.host.text())
        self.manual.show_parts(
            ["virtual"] if virtual else draft.list_names("attenuators"), "supply" in draft.fields
        )

    def _show_error(self, problem: str) -> None:
        self.problem.setText(problem[:600])
        self.problem.setVisible(bool(problem))
