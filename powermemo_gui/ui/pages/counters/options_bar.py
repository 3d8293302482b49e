"""The fields for metrics derived from counters: formulas, the bandwidth preset and budgets."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from powermemo_gui.counters.bandwidth import PRESETS
from powermemo_gui.ui.services.preferences import Preferences
from powermemo_gui.ui.widgets.controls import create_field_label, format_tooltip
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics
from powermemo_gui.ui.widgets.layout import create_row

_AUTOMATIC = "As recorded"


class CounterOptionsBar(QWidget):
    changed = Signal()

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        stored = preferences.get_counter_options()
        self.formulas = QLineEdit(stored["formulas"], placeholderText="nj = 1e9 * energy_j / instructions")
        self.budgets = QLineEdit(stored["budgets"], placeholderText="encoder = 200 MB/s")
        self.preset = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.preset.addItems([_AUTOMATIC, *PRESETS])
        self.preset.setEditText(stored["preset"] or _AUTOMATIC)
        self.preset.setMinimumWidth(150)
        parts: list[QWidget] = []
        for field, title, tip in (
            (
                self.formulas,
                "Formulas",
                "Further columns, with ; between them. They may use events, the other metrics, duration_s, "
                "energy_j and power_w, + - * / ^, and abs, sqrt, log, log10, min and max.",
            ),
            (
                self.preset,
                "Preset",
                "Which events are memory traffic. Or write read=EVENT write=EVENT bytes=64\n\n"
                + "\n".join(f"{preset.name}: {preset.processors}" for preset in PRESETS.values()),
            ),
            (
                self.budgets,
                "Budgets",
                "By name or PID, with ; between them. A rate alone is every process's.",
            ),
        ):
            field.setAccessibleName(title)
            field.setToolTip(format_tooltip(tip))
            parts += [create_field_label(field, title), field]
        for edit in (self.formulas, self.budgets, self.preset.lineEdit()):
            assert edit
            edit.editingFinished.connect(self._store_options)
        self.preset.activated.connect(self._store_options)
        self.budgets.setFixedWidth(240)
        self.setLayout(create_row(*parts, spacing=6, grow=self.formulas))
        assign_mnemonics(self, taken="mt")  # From and to, beside it

    def _store_options(self) -> None:
        preset = self.preset.currentText().strip()
        options = {
            "formulas": self.formulas.text(),
            "preset": "" if preset == _AUTOMATIC else preset,
            "budgets": self.budgets.text(),
        }
        if options != self._preferences.get_counter_options():
            self._preferences.set_counter_options(options)
            self.changed.emit()
