"""The experiment's form, and the file that it is saved in."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog

from powermemo_gui.core.errors import InputError, PowerMemoError, format_error
from powermemo_gui.experiment.config.experiment import Experiment, load_experiment, save_experiment
from powermemo_gui.ui.forms.experiment_form import ExperimentForm
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, commit_pending_edit, create_button
from powermemo_gui.ui.widgets.layout import Card, create_column, create_row
from powermemo_gui.ui.widgets.message_boxes import choose_save_path, confirm_discard

_NAME_FILTER = "Experiments (*.toml)"


class ExperimentPanel(Card):
    failed = Signal(str)

    def __init__(self, form: ExperimentForm, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        self.form = form
        self.path: Path | None = None
        self._saved = Experiment()
        self._file_label = ElidedLabel(role="muted")
        buttons = create_button("Open…", self.browse_experiment), create_button("Save", self.save)
        heading = create_row(Label("Experiment", "title"), self._file_label, *buttons, grow=self._file_label)
        self.set_content(create_column(heading, self.form, grow=self.form))
        self.form.edited.connect(self._update_file_label)

    @property
    def modified(self) -> bool:
        try:
            return self.form.build_experiment() != self._saved
        except InputError:  # the saved experiment was valid, so an invalid field is an edit
            return True

    def restore_last_experiment(self) -> str:
        """Show the last session's experiment, or else the demo.

        Return a notice if loading failed, else "".
        """
        self._set_experiment(load_experiment(None), None)
        try:
            if last_path := self._preferences.get_text("experiment"):
                self._set_experiment(load_experiment(Path(last_path)), Path(last_path))
        except (PowerMemoError, OSError) as error:
            self._preferences.set_value("experiment", "")
            return f"The last experiment was skipped, and the demo is shown instead. {format_error(error)}"
        return ""

    def create_experiment(self) -> None:
        if self.confirm_discard():
            self._set_experiment(Experiment(), None)
            self._preferences.set_value("experiment", "")

    def load_example(self, path: Path) -> None:
        """Show the example at `path` as an unsaved experiment, so that saving cannot overwrite it."""
        if self.confirm_discard():
            self._set_experiment(load_experiment(path), None)
            self._preferences.set_value("experiment", "")

    def browse_experiment(self) -> None:
        if name := QFileDialog.getOpenFileName(
            self, "Open an experiment", str(self.path or ""), _NAME_FILTER
        )[0]:
            self.open(Path(name))

    def open(self, path: Path) -> None:
        try:
            if self.confirm_discard():
                self._set_experiment(load_experiment(path), path.absolute())
                self._store_recent_path(path)
        except (PowerMemoError, OSError) as error:
            self.failed.emit(format_error(error))

    def save(self) -> bool:
        return self._save_to(self.path) if self.path else self.save_as()

    def save_as(self) -> bool:
        try:
            path = choose_save_path(
                self, "Save the experiment", str(self.path or "experiment.toml"), _NAME_FILTER
            )
        except InputError as error:
            self.failed.emit(str(error))
            return False
        return bool(path and self._save_to(path))

    def confirm_discard(self) -> bool:
        """Offer to save any changes. Return False if the user cancels or saving fails."""
        return not self.modified or confirm_discard(
            self, "The experiment has changes that are not saved.", self.save
        )

    def _save_to(self, path: Path) -> bool:
        try:
            commit_pending_edit()
            experiment = self.form.build_experiment()
            save_experiment(experiment, path, path == self.path, not self.form.scenario.replaced)
        except (PowerMemoError, OSError) as error:
            self.failed.emit(format_error(error))
            return False
        self.path = path
        self._saved = experiment
        self._store_recent_path(path)
        self._update_file_label()
        return True

    def _store_recent_path(self, path: Path) -> None:
        self._preferences.set_value("experiment", str(path.absolute()))
        self._preferences.add_recent(path)

    def _set_experiment(self, experiment: Experiment, path: Path | None) -> None:
        self.form.show_experiment(experiment)
        self.path = path
        self._saved = self.form.build_experiment()
        self._update_file_label()

    def _update_file_label(self) -> None:
        labels = [self.path.name] if self.path else []
        if self.modified:
            labels.append("edited")
        self._file_label.setText(", ".join(labels))
