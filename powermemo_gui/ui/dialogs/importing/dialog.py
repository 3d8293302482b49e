"""File > Import: the input files and the options that cannot be detected from them."""

import hashlib
import json
import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QComboBox, QDialog, QFormLayout, QLineEdit, QRadioButton, QWidget

from powermemo_gui.analysis.alignment.choices import SAME_CLOCK
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.progress import Progress
from powermemo_gui.core.units import parse_number
from powermemo_gui.experiment.library import generate_run_path
from powermemo_gui.importers.importing import import_run
from powermemo_gui.importers.perfetto.preview import TracePreview, preview_trace
from powermemo_gui.importers.power.preview import Preview, preview_power_file
from powermemo_gui.importers.power.rail_topology import AmbiguousRailsError
from powermemo_gui.importers.request import ImportRequest
from powermemo_gui.ui.dialogs.importing.power_preview import PreviewView
from powermemo_gui.ui.dialogs.importing.rail_list import RailList
from powermemo_gui.ui.dialogs.importing.trace_preview import TracePreviewView
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.tasks import TaskProgress, TaskRunner
from powermemo_gui.ui.widgets.controls import (
    Banner,
    ElidedLabel,
    Label,
    PathField,
    create_button,
    create_field_label,
)
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics
from powermemo_gui.ui.widgets.layout import STRETCH, create_card, create_column, create_row

logger = logging.getLogger(__name__)

_ALL_FILES = "All files (*)"
# Messages name the command line's options. These are the same things in this dialog.
_FIELD_BY_OPTION = {
    f"--align {SAME_CLOCK}": "“One clock”",
    "--align SECONDS": "“Offset”",
    "--align auto": "“From the data”",
    "--align": "an offset of",
    "--time-column": "“Time column”",
    "--column": "“Rail column”",
    "--unit": "“Unit”",
    "--rate": "“Sample rate”",
    "--shunt": "“Shunt”",
    "--role": "“Role”",
    "--cpus": "“CPUs it feeds”",
    "--parent": "“Parent rail”",
    "--sheet": "“Sheet”",
    "--power": "“Power file”",
    "--activity": "“Activity log”",
    "--counters-start": "“Counters began”",
    "--counters": "“Counter log”",
}
# Each field's label, and what it is for.
_TEXT_FIELDS = {
    "rate_hz": ("Sample rate (Hz)", "For no time column"),
    "max_gap_s": ("Longest step (s)", "Five usual steps"),
    "sheet": ("Sheet", "Of a workbook"),
}


class ImportDialog(QDialog):
    imported = Signal(object)

    def __init__(self, parent: QWidget, preferences: Preferences) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import")
        self._tasks = TaskRunner(self)
        self.problem = Banner()
        self._preferences = preferences
        self._options_key = ""
        self._preview_timer = QTimer(self, singleShot=True, interval=200)
        self._preview_timer.timeout.connect(self._start_preview)
        self.paths = {
            "power": PathField(
                "Power file", _ALL_FILES, "A table or workbook, or .ppk2, .jls, .tdms, .lvm or .npy"
            ),
            "activity": PathField(
                "Activity log", _ALL_FILES, "From Perfetto, ftrace, trace-cmd, systrace or perf script"
            ),
            "blocks": PathField("Blocks table", _ALL_FILES, "Name, start and end"),
            "counters": PathField("Counter log", _ALL_FILES, "From perf stat -I"),
        }
        self.counters_start = QLineEdit(placeholderText="In activity time")
        self.counters_start.setAccessibleName("Counters began")
        files = QFormLayout()
        for name, field in self.paths.items():
            extra_widgets = (
                (create_field_label(self.counters_start, "Counters began (s)"), self.counters_start)
                if name == "counters"
                else ()
            )
            files.addRow(
                create_field_label(field, field.edit.accessibleName()),
                create_row(field, *extra_widgets, grow=field),
            )
            field.changed.connect(self._update_enabled)
        self.paths["power"].changed.connect(self._reset_power_file)
        self._rail_card = self._build_rail_card()
        self._clock_card = self._build_alignment_card()
        self.trace_view = TracePreviewView()
        self._trace_card = create_card(create_column(self.trace_view))
        self._trace_card.hide()
        self.import_button = create_button("Import", self._start_import)
        self.import_button.setDefault(True)
        buttons = create_row(
            TaskProgress(self._tasks), STRETCH, create_button("Close", self.reject), self.import_button
        )
        layout = create_column(
            create_card(files),
            self._rail_card,
            self._trace_card,
            self._clock_card,
            self.problem,
            buttons,
            grow=self._rail_card,
        )
        layout.setStretchFactor(self._trace_card, 1)
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)
        assign_mnemonics(self)
        self.setMinimumWidth(960)
        self._update_enabled()

    def build_request(self) -> ImportRequest:
        """Return the request that the fields describe. Raises InputError for an invalid field."""
        offset = self.offset.text().strip() if self._by_offset.isChecked() else None
        align = SAME_CLOCK if self.one_clock.isChecked() else offset
        paths: dict[str, Any] = {name: field.path() for name, field in self.paths.items()}
        return ImportRequest(
            **paths,
            align=align if self._clock_card.isEnabled() else None,
            counters_start=self.counters_start.text().strip() or None,
            **self._read_mapping(),
        )

    def done(self, result: int) -> None:
        super().done(result)
        self._preview_timer.stop()  # or a preview could start, and outlive the dialog
        self._tasks.close()

    def _read_mapping(self) -> dict[str, Any]:
        texts = {name: edit.text().strip() for name, edit in self.text_fields.items()}
        typed = {
            name: (text or None)
            if name == "sheet"
            else parse_number(text, _TEXT_FIELDS[name][0].partition(" (")[0])
            for name, text in texts.items()
        }
        choices = {"time_column": self.time_column.currentData(), "units": self.view.get_selected_units()}
        return typed | choices | self.rails.get_options()

    def _build_rail_card(self) -> QWidget:
        self.rails = RailList()
        self.time_column = QComboBox()
        self.time_column.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.time_column.setMinimumContentsLength(12)
        self.text_fields = {name: QLineEdit(placeholderText=hint) for name, (_, hint) in _TEXT_FIELDS.items()}
        self.view = PreviewView()
        self.restored_notice = ElidedLabel(role="muted")
        self.text_fields["max_gap_s"].setToolTip(
            "A longer step between two samples is a gap, and counts as not measured"
        )
        self._show_mapping({}, [])
        fields: dict[str, QWidget] = {"Time column": self.time_column}
        fields |= {_TEXT_FIELDS[name][0]: edit for name, edit in self.text_fields.items()}
        file_options = create_row()
        for label, field in fields.items():
            field.setAccessibleName(label)
            file_options.addWidget(create_field_label(field, label))
            file_options.addWidget(field)
        for edited in (
            self.view.edited,
            self.rails.edited,
            self.time_column.activated,
            self.paths["activity"].changed,
            *(edit.textEdited for edit in self.text_fields.values()),
        ):
            edited.connect(lambda *_: self._preview_timer.start())
        heading = create_row(Label("Power file", "heading"), self.restored_notice, grow=self.restored_notice)
        return create_card(create_column(heading, self.view, file_options, self.rails, grow=self.view))

    def _build_alignment_card(self) -> QWidget:
        self.from_data = QRadioButton("From the data")
        self.one_clock = QRadioButton("One clock stamped all the files")
        self.from_data.setChecked(True)
        self._by_offset = QRadioButton("Offset (s)")
        self.offset = QLineEdit(placeholderText="Added to activity times to give power times")
        self.offset.setAccessibleName("Offset")
        self.offset.textChanged.connect(lambda: self._by_offset.setChecked(True))
        return create_card(
            create_row(
                Label("Alignment", "heading"),
                self.from_data,
                self.one_clock,
                self._by_offset,
                self.offset,
                spacing=12,
            )
        )

    def _update_enabled(self) -> None:
        power, activity, blocks, counters = (field.path() for field in self.paths.values())
        self._rail_card.setEnabled(bool(power))
        self._clock_card.setEnabled(bool(power and (activity or blocks or counters)))
        self.counters_start.setEnabled(bool(counters))
        given = "As the blocks table has them" if blocks else "As the counter log has them"
        self.from_data.setText("From the data" if activity or not (blocks or counters) else given)

    def _reset_power_file(self) -> None:
        self._options_key = ""
        self._show_mapping({}, [])
        self.view.show_columns([], {})
        self.restored_notice.setText("")
        self._preview_timer.start()

    def _start_preview(self) -> None:
        self.problem.hide()
        path = self.paths["power"].path()
        activity_path = self.paths["activity"].path()
        if not path and activity_path and activity_path.is_file():
            work = partial(preview_trace, activity_path)
            self._tasks.start("preview", "Reading", work, self._show_trace, self._show_trace_error)
            return
        self._show_trace(None)
        if path and path.is_file():
            try:
                request = ImportRequest(path, self.paths["activity"].path(), **self._read_mapping())
                self._tasks.start(
                    "preview",
                    "Reading",
                    lambda _: preview_power_file(request),
                    self._show_preview,
                    self._show_preview_error,
                )
            except InputError as error:
                self._show_preview_error(str(error))

    def _show_trace(self, trace: TracePreview | None) -> None:
        """Show a Perfetto trace's preview instead of the power file's. None restores the latter."""
        if self.paths["power"].path():  # it was chosen while the trace was being read
            trace = None
        if trace:
            self.trace_view.show_preview(trace)
            self._rail_card.hide()
        self._trace_card.setVisible(bool(trace))
        self._rail_card.setVisible(not trace)

    def _show_trace_error(self, problem: str) -> None:
        self._show_trace(None)
        self.problem.show_error(_replace_option_names(problem))

    def _show_preview_error(self, problem: str) -> None:
        self.view.show_preview(Preview([], _replace_option_names(problem)))

    def _show_preview(self, power_preview: Preview) -> None:
        names = [column_preview.name for column_preview in power_preview.columns]
        options_key = "import/" + hashlib.sha256(repr(names).encode()).hexdigest()[:16]
        if options_key != self._options_key:
            self._options_key = options_key
            mapping = dict[str, Any]()
            try:
                mapping = dict(json.loads(self._preferences.get_text(options_key) or "{}"))
            except (ValueError, TypeError) as error:
                logger.warning("The stored import options %s are ignored: %s", options_key, error)
            self._show_mapping(mapping | {"sheet": self.text_fields["sheet"].text()}, names)
            self.view.show_columns(power_preview.columns, mapping.get("units", {}))
            if mapping:
                self.restored_notice.setText(
                    "Filled in as for the last file with these columns. Check that it still holds."
                )
                return self._start_preview()
        self.rails.show_preview(power_preview)
        self.view.show_preview(replace(power_preview, problem=_replace_option_names(power_preview.problem)))

    def _show_mapping(self, mapping: dict[str, Any], columns: list[str]) -> None:
        self.time_column.clear()
        for column_name in (None, *columns):
            self.time_column.addItem(column_name or "Automatic", column_name)
        self.time_column.setCurrentIndex(max(self.time_column.findData(mapping.get("time_column")), 0))
        # Options that were typed before the first preview arrived stay, unless stored ones replace them.
        typed_options = {}
        if columns:
            typed_options = {name: edit.text() for name, edit in self.rails.rows[0].edits.items()}
        is_multi_rail = isinstance(mapping.get("column"), list)
        self.rails.set_options(mapping if is_multi_rail else typed_options | mapping, columns)
        for name, edit in self.text_fields.items():
            if name in mapping or not columns:
                edit.setText(str(mapping.get(name, "")).removesuffix(".0"))

    def _start_import(self) -> None:
        self.problem.hide()
        try:
            work = partial(_import_to_runs_directory, self.build_request())
            mapping = self._read_mapping()
        except InputError as error:
            self._show_import_error(str(error))
            return
        self.import_button.setEnabled(False)
        self._tasks.start(
            "import", "Importing", work, partial(self._on_imported, mapping), self._show_import_error
        )

    def _on_imported(self, mapping: dict[str, Any], path: Path) -> None:
        if self._options_key:
            given = {name: value for name, value in mapping.items() if value and name != "sheet"}
            self._preferences.set_value(self._options_key, json.dumps(given))
        self.imported.emit(path)
        self.accept()

    def _show_import_error(self, problem: str) -> None:
        self.import_button.setEnabled(True)
        self.problem.show_error(_replace_option_names(problem))
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))


def _replace_option_names(problem: str) -> str:
    """Return `problem` with command-line options replaced by the labels of this dialog's fields."""
    problem = re.sub(r", as in --unit \".*\"", " under “Unit”", problem)
    return re.sub("|".join(_FIELD_BY_OPTION), lambda match: _FIELD_BY_OPTION[match[0]], problem)


def _import_to_runs_directory(request: ImportRequest, progress: Progress) -> Path:
    path = generate_run_path(request.name)
    try:
        import_run(request, path, progress=progress)
    except AmbiguousRailsError as error:
        raise InputError(error.question) from None
    return path
