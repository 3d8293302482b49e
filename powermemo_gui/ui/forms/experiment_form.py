"""An experiment as a form."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QListWidget, QWidget

from powermemo_gui.core.units import parse_number
from powermemo_gui.experiment.config.experiment import Experiment, load_demos
from powermemo_gui.experiment.config.variants import Variant
from powermemo_gui.ui.dialogs.variants import VariantsDialog
from powermemo_gui.ui.forms.scenario_editor import ScenarioEditor
from powermemo_gui.ui.forms.target_form import HOST_HINT, TargetForm
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, PathField, create_button, create_field_label
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row
from powermemo_gui.ui.widgets.text_views import ScriptEditor

_POWER_CYCLES = {"None": "no", "Before the run": "before", "During the run: measure the boot": "during"}


class ExperimentForm(QWidget):
    """`edited` follows any change, and `experiment_replaced` follows `show_experiment`."""

    edited = Signal()
    experiment_replaced = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.name = QLineEdit(maxLength=200, placeholderText="Experiment")
        self.bench = PathField("Bench file", "Bench files (*.toml)", "Virtual, unless there is a target")
        self.target = TargetForm()
        self.host = QLineEdit(placeholderText=HOST_HINT, clearButtonEnabled=True)
        self.host.setToolTip("Leave it empty for the bench's own. The Target page has more settings")
        for source, copy in ((self.host, self.target.host), (self.target.host, self.host)):
            source.textChanged.connect(lambda text, copy=copy: copy.text() == text or copy.setText(text))
        self.target.edited.connect(self.edited)
        self.duration = QLineEdit()
        self.pre_roll = QLineEdit(placeholderText="0")
        self.post_roll = QLineEdit(placeholderText="0")
        self.pre_roll.setToolTip("Seconds to record before the script starts")
        self.post_roll.setToolTip("Seconds to record after the script has ended")
        self.power_cycle = QComboBox()
        for text, value in _POWER_CYCLES.items():
            self.power_cycle.addItem(text, value)
        self.power_cycle.setToolTip("It needs a supply on the bench")
        self.power_cycle.currentIndexChanged.connect(self.edited)
        self.sync = QCheckBox("Sync")
        self.sync.setChecked(True)
        self.sync.setToolTip(
            "Pulse the target's load before and after the run, to align its clock with the meter's"
        )
        self.sync.toggled.connect(self.edited)
        self.repeat, self.warm_up, self.cool_down = (QLineEdit(placeholderText=default) for default in "100")
        self.repeat.setToolTip("How many runs of each variant count. Two or more give an interval")
        self.warm_up.setToolTip("Runs of each variant that come first and do not count")
        self.cool_down.setToolTip("Seconds to wait between runs")
        self.variants: dict[str, Variant] = {}
        self.variants_summary = ElidedLabel(role="muted")
        self.edit_variants = create_button(
            "Edit…", self._edit_variants, "Scripts or settings that take turns"
        )
        self.script = ScriptEditor()
        self.hint = Label(role="muted", wrap=True)
        self.scenario = ScenarioEditor()
        self.scenario_summary = ElidedLabel(role="muted")
        self.edit_scenario = create_button("Edit…", lambda: None)
        self.scenario.textChanged.connect(self._show_scenario)
        self.files = QListWidget()
        self.files.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.files.setAccessibleName("Files")
        self.files.setToolTip("Copied to the target, into the folder where the script runs")
        self.files.setFixedHeight(48)

        self.fields = QFormLayout()
        self.fields.addRow("&Name", self.name)
        self.fields.addRow("&Target", self.host)
        self.fields.addRow("&Bench", self.bench)
        self.fields.addRow(
            create_field_label(self.duration, "&Duration (s)"), create_row(self.duration, self.sync)
        )
        self.fields.addRow(
            create_field_label(self.pre_roll, "&Pre-roll (s)"),
            create_row(self.pre_roll, create_field_label(self.post_roll, "P&ost-roll (s)"), self.post_roll),
        )
        self.fields.addRow("Power c&ycle", self.power_cycle)
        self.fields.addRow(
            create_field_label(self.edit_scenario, "S&cenario"),
            create_row(self.scenario_summary, self.edit_scenario, grow=self.scenario_summary),
        )
        repeats = (
            self.repeat,
            create_field_label(self.warm_up, "&Warm-up"),
            self.warm_up,
            create_field_label(self.cool_down, "Cool-down (s)"),
            self.cool_down,
        )
        self.fields.addRow(create_field_label(self.repeat, "Repe&at"), create_row(*repeats))
        self.fields.addRow(
            create_field_label(self.edit_variants, "Var&iants"),
            create_row(self.variants_summary, self.edit_variants, grow=self.variants_summary),
        )
        self._remove_button = create_button("Remove", self._remove_files)
        self._remove_button.setEnabled(False)
        files = create_row(
            Label("Files for the target", "heading"),
            STRETCH,
            create_button("Add…", self._browse_files),
            self._remove_button,
        )
        script = create_field_label(self.script, "Run &script", "heading"), self.script, self.hint
        self.setLayout(create_column(self.fields, *script, files, self.files, spacing=6, grow=self.script))

        numbers = self.duration, self.pre_roll, self.post_roll, self.repeat, self.warm_up, self.cool_down
        for edit in (self.name, self.bench.edit, *numbers, self.script):
            edit.textChanged.connect(self.edited)
        self.files.itemSelectionChanged.connect(
            lambda: self._remove_button.setEnabled(bool(self.files.selectedItems()))
        )
        self._base_experiment = Experiment()
        self._show_scenario()
        self.show_variants({})

    def build_experiment(self) -> Experiment:
        """Return the experiment that the fields describe. Raises InputError, naming the invalid field."""
        bench = self.bench.path()
        repeat = parse_number(self.repeat.text(), "Repeat")
        scenario = self.scenario.get_text()
        return self._base_experiment.changed(
            name=self.name.text().strip() or "Experiment",
            bench=bench and bench.absolute(),
            target=self.target.build_settings(),
            duration_s=parse_number(self.duration.text(), "Duration"),
            pre_roll_s=parse_number(self.pre_roll.text(), "Pre-roll") or 0,
            post_roll_s=parse_number(self.post_roll.text(), "Post-roll") or 0,
            power_cycle=self.power_cycle.currentData(),
            sync=self.sync.isChecked(),
            repeat=None if (repeat) == 1 else repeat,
            warm_up=parse_number(self.warm_up.text(), "Warm-up") or 0,
            cool_down_s=parse_number(self.cool_down.text(), "Cool-down") or 0,
            variants=self.variants,
            files=self._list_files(),
            script=self.script.get_text(),
            scenario=(scenario),
            scenario_folder=self.scenario.directory if scenario else None,
        )

    def show_experiment(self, experiment: Experiment) -> None:
        self._base_experiment = experiment
        self.name.setText(experiment.name)
        self.name.setCursorPosition(0)
        self.bench.set_path(experiment.bench)
        self.target.show_settings(experiment.target)
        for edit, value in (
            (self.duration, experiment.duration_s),
            (self.pre_roll, experiment.pre_roll_s),
            (self.post_roll, experiment.post_roll_s),
            (self.repeat, experiment.repeat),
            (self.warm_up, experiment.warm_up),
            (self.cool_down, experiment.cool_down_s),
        ):
            edit.setText(_format_number(value))
        self.power_cycle.setCurrentIndex(self.power_cycle.findData(experiment.power_cycle))
        self.sync.setChecked(experiment.sync)
        self.script.setPlainText(experiment.script)
        self.scenario.directory = experiment.scenario_folder
        self.scenario.replaced = False
        self.scenario.setPlainText(experiment.scenario)
        self.show_variants(experiment.variants)
        self.files.clear()
        self.add_files(list(experiment.files))
        self.experiment_replaced.emit()

    def show_variants(self, variants: dict[str, Variant]) -> None:
        self.variants = variants
        self.variants_summary.setText("; ".join(variants) or "None: every run is alike")
        all_have_scripts = bool(variants) and all(variant.script is not None for variant in variants.values())
        self.script.setPlaceholderText(
            "Each variant has its own" if all_have_scripts else "Shell commands for the target to run"
        )
        self.edited.emit()

    def add_files(self, paths: list[Path]) -> None:
        self.files.addItems([str(path) for path in paths if path not in self._list_files()])
        self.edited.emit()

    def replace_demo(self, demo: Experiment) -> None:
        """Replace another bench's unedited demo with `demo`, since its programs do not exist on this bench.

        An empty script counts as a demo only if the name matches too.
        """
        script = self.script.get_text()
        name = self.name.text()
        for other in load_demos():
            if other != demo and script == other.script and (script or name == other.name):
                self.script.setPlainText(demo.script)
                if name == other.name:
                    self.name.setText(demo.name)
                if self.duration.text() == _format_number(other.duration_s):
                    self.duration.setText(_format_number(demo.duration_s))

    def _edit_variants(self) -> None:
        dialog = VariantsDialog(self, self.variants, self.scenario.directory)
        dialog.variants_accepted.connect(self.show_variants)
        dialog.open()

    def _show_scenario(self) -> None:
        lines = self.scenario.get_text().strip().splitlines()
        self.scenario_summary.setText(lines[0].lstrip("# ") if lines else "None: the signal is left alone")
        self.duration.setPlaceholderText(f"Until the {'scenario' if lines else 'script'} ends")
        self.edited.emit()

    def _list_files(self) -> list[Path]:
        return [Path(self.files.item(index).text()) for index in range(self.files.count())]

    def _browse_files(self) -> None:
        self.add_files([Path(name) for name in QFileDialog.getOpenFileNames(self, "Files for the target")[0]])

    def _remove_files(self) -> None:
        for item in self.files.selectedItems():
            self.files.takeItem(self.files.row(item))
        self.edited.emit()


def _format_number(value: float | None) -> str:
    return str(value).removesuffix(".0") if value else ""
