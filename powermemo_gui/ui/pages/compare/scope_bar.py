"""The scope of a comparison: quantity, interval, rail and split."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from powermemo_gui.analysis.attribution.shares import SPLITS
from powermemo_gui.analysis.comparison.comparison import QUANTITIES, Comparison
from powermemo_gui.analysis.comparison.run_summary import ComparisonScope
from powermemo_gui.core.units import parse_number
from powermemo_gui.ui.widgets.commands import Command, CommandButton
from powermemo_gui.ui.widgets.controls import create_field_label
from powermemo_gui.ui.widgets.layout import STRETCH, create_row

_WHOLE_RUNS = "Whole runs"
_ALL_RAILS = "All rails"


class ScopeBar(QWidget):
    """`changed` requests a new comparison. It is not emitted for the quantity, which needs none."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.quantity, self.range, self.rail, self.split = (QComboBox() for _ in range(4))
        self.skip = QLineEdit(placeholderText="0")
        self.length = QLineEdit(placeholderText="All")
        _populate_combo(self.range, _WHOLE_RUNS, [])
        _populate_combo(self.rail, _ALL_RAILS, [])
        for name, (title, _) in QUANTITIES.items():
            self.quantity.addItem(title, name)
        for name in SPLITS:
            self.split.addItem(f"{name.capitalize()} split", name)
        combo_by_name = {
            "Quantity": self.quantity,
            "Range": self.range,
            "Rail": self.rail,
            "Split": self.split,
        }
        for name, combo in combo_by_name.items():
            combo.setAccessibleName(name)
            combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
            combo.setMaximumWidth(180)
        for name, edit in (("Seconds to skip", self.skip), ("Seconds to compare", self.length)):
            edit.setAccessibleName(name)
            edit.setFixedWidth(64)
        times = (
            create_field_label(self.skip, "&Skip (s)"),
            self.skip,
            create_field_label(self.length, "&Length (s)"),
            self.length,
        )
        whole_run_button = CommandButton(Command.WHOLE_RUN, self._select_whole_runs)
        self.setLayout(
            create_row(
                self.quantity, self.range, *times, self.rail, self.split, STRETCH, whole_run_button, spacing=6
            )
        )
        for combo in (self.rail, self.split):
            combo.currentIndexChanged.connect(self.changed)
        self.range.currentIndexChanged.connect(
            lambda index: self.changed.emit() if index else self.clear_limits()
        )
        for edit in (self.skip, self.length):
            edit.editingFinished.connect(self.changed)

    def build_scope(self) -> ComparisonScope:
        """Return the scope that the fields describe. Raises InputError, naming the invalid field."""
        times_s = parse_number(self.skip.text(), "Skip") or 0, parse_number(self.length.text(), "Length")
        return ComparisonScope(
            self.range.currentData(), *times_s, self.rail.currentData(), self.split.currentData()
        )

    def reset_scope(self) -> None:
        """Select whole runs and all rails, since newly selected runs may have other ranges and rails."""
        _populate_combo(self.rail, _ALL_RAILS, [])
        self._select_whole_runs()

    def clear_limits(self) -> None:
        self.skip.clear()
        self.length.clear()
        self.changed.emit()

    def set_limits(self, skip_s: float, length_s: float) -> None:
        self.skip.setText(str(round(skip_s, 6 if length_s < 1 else 3)))
        self.length.setText(f"{length_s:.4g}")
        self.changed.emit()

    def set_choices(self, comparison: Comparison) -> None:
        """List the ranges and rails that both sides have, without emitting `changed`."""
        scope = comparison.scope
        before = comparison.before.runs
        after = comparison.after.runs
        ranges = [dict.fromkeys(name for run in side for name in run.ranges) for side in (before, after)]
        _populate_combo(
            self.range, _WHOLE_RUNS, [name for name in ranges[0] if name in ranges[1]], scope.named
        )
        if not scope.named and (scope.skip_s or self.length.text().strip()):
            with QSignalBlocker(self.range):
                self.range.insertItem(1, "Part of each run", None)
                self.range.setCurrentIndex(1)
        if not scope.rail:
            rails = [run.rails.column("rail") for run in (*before, *after)]
            _populate_combo(
                self.rail, _ALL_RAILS, [name for name in rails[0] if all(name in other for other in rails)]
            )
        if not comparison.source:
            with QSignalBlocker(self.quantity):
                self.quantity.setCurrentIndex(self.quantity.findData("duration"))

    def _select_whole_runs(self) -> None:
        _populate_combo(self.range, _WHOLE_RUNS, [])
        self.clear_limits()


def _populate_combo(
    combo: QComboBox, default_text: str, names: Sequence[str], selected: str | None = None
) -> None:
    with QSignalBlocker(combo):
        combo.clear()
        combo.addItem(default_text, None)
        for name in names:
            combo.addItem(name, name)
        combo.setCurrentIndex(max(combo.findData(selected), 0))
