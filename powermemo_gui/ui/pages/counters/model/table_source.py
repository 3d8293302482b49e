"""A table file as the source of training rows, with the role of each column."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from powermemo_gui.analysis.model.training import TrainingSet
from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_number
from powermemo_gui.importers.model_tables.columns import ROLES, find_counter_columns, guess_column
from powermemo_gui.importers.model_tables.jobs import prepare_training_set
from powermemo_gui.importers.model_tables.reader import open_table
from powermemo_gui.tabular.reader import TextTable
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.check_list import CheckList
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, create_button, create_tool_button
from powermemo_gui.ui.widgets.layout import STRETCH, create_card, create_column, create_row

TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.xls *.ods *.gz);;All files (*)"
_REQUIRED_ROLES = ("power", "workload")


class TableSource(QWidget):
    """A source of training rows: it emits `changed` and `failed`, and has `create_reader`."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, tasks: TaskRunner, preferences: Preferences) -> None:
        super().__init__()
        self._tasks = tasks
        self._preferences = preferences
        self.table: TextTable | None = None
        self.open_button = create_button("Open a table…", self._browse_table)
        self._description = ElidedLabel(
            "A row a sample, with its workload, its measured power and its counters.", "muted"
        )
        self.roles = {role: QComboBox(minimumContentsLength=24) for role in ROLES}
        self.interval = QLineEdit(placeholderText="None: they are per second")
        self.interval.setToolTip("The seconds that a row's counts cover, or the name of their column")
        self.averaged = QSpinBox(minimum=1, maximum=4096, suffix=" cores")
        self.averaged.setSpecialValueText("No: they are sums")
        self.counters = CheckList("Counters")
        form = QFormLayout()
        for role, box in self.roles.items():
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.currentIndexChanged.connect(self.changed)
            form.addRow(role.capitalize(), box)
        form.addRow("Counts' interval (s)", self.interval)
        form.addRow("Counts averaged over", self.averaged)
        self.roles["power"].currentIndexChanged.connect(self._guess_conditions)
        for signal in (self.interval.textChanged, self.averaged.valueChanged, self.counters.itemChanged):
            signal.connect(self.changed)
        hint = "Voltage, frequency and temperature are optional, but much improve a model if they vary."
        columns = create_column(Label("Columns", "heading"), form, Label(hint, "muted", wrap=True), STRETCH)
        heading = create_row(
            Label("Counters", "heading"),
            self.counters.count_label,
            STRETCH,
            create_tool_button("Likely ones", lambda: self.counters.set_checked(self._guess_counters())),
            create_tool_button("None", lambda: self.counters.set_checked([])),
        )
        self._cards = create_card(columns), create_card(create_column(heading, self.counters))
        cards = create_row(*self._cards)
        for index, panel in enumerate(self._cards):
            panel.setEnabled(False)
            cards.setStretch(index, 1)
        self.setLayout(
            create_column(
                create_row(self.open_button, self._description, grow=self._description), cards, grow=cards
            )
        )

    def open(self, path: Path) -> None:
        self._preferences.set_value("model/folder", str(path.absolute().parent))
        self._tasks.start(
            self, f"Reading {path.name}", lambda _: open_table(path), self._show_table, self.failed.emit
        )

    def create_reader(self) -> Callable[[], TrainingSet]:
        """Return a function, safe on any thread, that reads the rows with the current column roles.

        Raises InputError if the table or a required column is not selected.
        """
        if self.table is None:
            raise InputError("Open a table first.")
        columns: dict[str, Any] = {role: box.currentData() for role, box in self.roles.items()}
        for role in _REQUIRED_ROLES:
            if not columns[role]:
                raise InputError(f"Choose the column of the {role}.")
        try:
            columns["interval"] = parse_number(self.interval.text(), "The interval")
        except InputError:
            columns["interval"] = self.interval.text()
        counters = [name for name in self.counters.get_checked() if name not in columns.values()]
        return partial(
            prepare_training_set, self.table, counters, averaged_over=self.averaged.value(), **columns
        )

    def _browse_table(self) -> None:
        directory = self._preferences.get_text("model/folder")
        if name := QFileDialog.getOpenFileName(self, "Open a table of counters", directory, TABLES)[0]:
            self.open(Path(name))

    def _show_table(self, table: TextTable) -> None:
        self.table = table
        names = list(dict.fromkeys(heading.text for heading in table.headings if heading.text))
        self._description.setText(f"{table.name}: {len(table.cells):,} rows, {len(names)} columns")
        for role, box in self.roles.items():
            with QSignalBlocker(box):
                box.clear()
                box.addItem("Choose…" if role in _REQUIRED_ROLES else "None")
                for name in names:
                    box.addItem(name, name)
        self.interval.clear()
        self.averaged.setValue(1)
        likely = self._guess_counters()
        self.counters.set_choices(list(dict.fromkeys([*likely, *names])), likely)
        for role in ("workload", "power"):
            self._guess_role(role)
        for panel in self._cards:
            panel.setEnabled(True)
        self.changed.emit()

    def _guess_counters(self) -> list[str]:
        return find_counter_columns(self.table, ()) if self.table else []

    def _guess_conditions(self) -> None:
        for role in ROLES.keys() - _REQUIRED_ROLES:
            self._guess_role(role)

    def _guess_role(self, role: str) -> None:
        if self.table:
            power = None if role in _REQUIRED_ROLES else self.roles["power"].currentData()
            candidates = guess_column(self.table, role, power)
            box = self.roles[role]
            box.setCurrentIndex(box.findData(candidates[0]) if len(candidates) == 1 else 0)
