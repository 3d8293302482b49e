"""The steps after the first: the counters, the fit and its check."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QSpinBox, QTabWidget, QWidget

from powermemo_gui.analysis.model.checking import ModelCheck
from powermemo_gui.analysis.model.screening import Screening
from powermemo_gui.analysis.model.search import FitOptions
from powermemo_gui.analysis.model.tables import build_counters_table
from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.charts.model_plots import draw_correlations
from powermemo_gui.core.table import Table
from powermemo_gui.core.units import parse_number
from powermemo_gui.ui.pages.counters.model.errors_view import ErrorsView
from powermemo_gui.ui.scene_view import SceneView
from powermemo_gui.ui.widgets.check_list import CheckList
from powermemo_gui.ui.widgets.controls import Label, Readout, SourceBadge
from powermemo_gui.ui.widgets.layout import STRETCH, ScrollArea, create_card, create_column, create_row
from powermemo_gui.ui.widgets.table_view import TableView

_FORMS = {"Whichever does best": "best", "Per cycle (Goel's)": "paper", "Voltage-aware": "voltage"}


def _lay_out_columns(parent: QWidget, *parts: tuple[QWidget, int]) -> None:
    layout = create_row()
    parent.setLayout(layout)
    for part, stretch in parts:
        layout.addWidget(part, stretch)


class CountersPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.table = TableView()
        self.matrix = SceneView("Correlation matrix")
        ranking = create_card(create_column(Label("Ranked by correlation with power", "heading"), self.table))
        _lay_out_columns(self, (ranking, 1), (create_card(create_column(self.matrix), 4), 1))

    def show_screening(self, screening: Screening) -> None:
        self.table.show_table(build_counters_table(screening))
        self.matrix.show_drawing(partial(draw_correlations, screening))


class OptionsPanel(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.form = QComboBox()
        self.cycles = QComboBox(minimumContentsLength=24)
        self.cycles.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.form.addItems(list(_FORMS))
        self.single = QCheckBox("One form, never a mean of several")
        self.max_counters = QSpinBox(minimum=1, maximum=16, value=FitOptions().most_counters)
        self.uncore = QLineEdit(placeholderText="Fitted")
        self.hold_out = CheckList("Workloads to hold out")
        form = QFormLayout()
        form.addRow("Form", self.form)
        form.addRow("", self.single)
        form.addRow("Max counters", self.max_counters)
        form.addRow("Cycle counter", self.cycles)
        form.addRow("Uncore power (W)", self.uncore)
        for signal in (
            self.form.currentIndexChanged,
            self.cycles.activated,
            self.single.toggled,
            self.max_counters.valueChanged,
            self.uncore.textChanged,
            self.hold_out.itemChanged,
        ):
            signal.connect(self.changed)
        fit_help = (
            "The fit tries power per cycle, in one or two pieces and with logarithms, and forms that follow "
            "the voltage and frequency, by least squares and with ridge penalties. It averages the forms "
            "with the lowest error on workloads left out in turn."
        )
        hold_out_help = (
            "Ticked workloads are kept for the test alone. With none ticked, the model is trained on all, "
            "and tested by repeating the whole fit without each tenth of them."
        )
        options = create_column(
            Label("Options", "heading"), Label(fit_help, "muted", wrap=True), form, STRETCH
        )
        heading = create_row(Label("Hold out", "heading"), self.hold_out.count_label, STRETCH)
        workloads = create_column(heading, Label(hold_out_help, "muted", wrap=True), self.hold_out)
        _lay_out_columns(self, (create_card(options), 1), (create_card(workloads), 1))

    def show_rows(self, data: TrainingSet) -> None:
        """List the counters and workloads of `data`, keeping selections that are still valid."""
        cycles = self.cycles.currentData()
        self.cycles.clear()
        self.cycles.addItem("Found by its name")
        for name in data.rates:
            self.cycles.addItem(name, name)
        self.cycles.setCurrentIndex(max(self.cycles.findData(cycles), 0))
        self.hold_out.set_choices(data.workloads, self.hold_out.get_checked())

    def build_options(self) -> FitOptions:
        fields: dict[str, Any] = {
            "form": _FORMS[self.form.currentText()],
            "single": self.single.isChecked(),
            "cycles": self.cycles.currentData(),
            "most_counters": self.max_counters.value(),
            "uncore_w": parse_number(self.uncore.text(), "Uncore power"),
        }
        return FitOptions.validate_fields(fields, "The fit's options")


class ResultPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.readouts = {
            "held_out_error_percent": Readout("Error, held out"),
            "mean_error_percent": Readout("Error, training"),
            "held_out_r_squared": Readout("R², held out"),
            "r_squared": Readout("R², training"),
        }
        self._form = Label(role="muted", wrap=True)
        self._badge = SourceBadge()
        self.errors = ErrorsView()
        self.tables = {name: TableView() for name in ("terms", "candidates")}
        self.notes = Label(wrap=True)
        self.tabs = QTabWidget(documentMode=True)
        views = self.errors, *self.tables.values()
        for view, title in zip(views, ("Workloads", "Terms", "Forms tried"), strict=True):
            self.tabs.addTab(view, title)
        notes = ScrollArea()
        self.tabs.addTab(notes, "Notes")
        notes.replace_content(create_card(create_column(self.notes, STRETCH)))
        readout_row = create_row(*self.readouts.values(), STRETCH, self._badge)
        left = create_column(readout_row, self._form, self.tabs, grow=self.tabs)
        _lay_out_columns(self, (create_card(left), 2), (create_card(create_column(self.errors.plot), 4), 1))

    def show_fit(self, check: ModelCheck, tables: Mapping[str, Table]) -> None:
        (cells,) = summary = tables["summary"]
        for table_column in summary.columns:
            if table_column.name in self.readouts:
                self.readouts[table_column.name].show_text(table_column.format_cell(cells[table_column.name]))
        self._form.setText(
            f"{cells['form']}: {len(tables['terms'])} terms of {cells['counters']} counters, from "
            f"{cells['rows']:,} rows of {cells['workloads']} workloads."
        )
        self._badge.show_source(check.source)
        self.errors.show_check(check)
        for name, view in self.tables.items():
            view.show_table(tables[name])
        notes = *check.notes, *tables["terms"].notes
        self.notes.setText("\n\n".join(notes) or "Nothing to note.")
        self.tabs.setTabText(self.tabs.count() - 1, f"Notes ({len(notes)})")
