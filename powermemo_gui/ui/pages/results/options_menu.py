"""How a run is shown: its rail, split, grouping, unit, battery and lanes."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QInputDialog, QMenu, QWidget

from powermemo_gui.analysis.activity.grouping import GROUPINGS
from powermemo_gui.analysis.attribution.shares import SPLITS
from powermemo_gui.analysis.battery import parse_battery
from powermemo_gui.analysis.tables.energy_units import UNITS
from powermemo_gui.core.errors import InputError
from powermemo_gui.ui.services.preferences import Preferences

logger = logging.getLogger(__name__)

_SPLITS = {
    "fitted": "Fitted: by each process's own power",
    "equal": "Equal: the same for all that run",
    "model": "Model: by the power model's estimate",
}


class ResultsOptionsMenu(QMenu):
    """Emits `changed` for an option that affects the numbers, and `layout_changed` for one that affects only
    how the timeline is drawn.
    """

    changed = Signal()
    layout_changed = Signal()
    input_rejected = Signal(str)
    alignment_requested = Signal()

    def __init__(self, parent: QWidget, preferences: Preferences) -> None:
        super().__init__(parent)
        self._preferences = preferences
        self._rails = list[str]()
        self.rail: str | None = None
        self._splits: Sequence[str] = SPLITS
        self.split = SPLITS[0]
        self.grouping = GROUPINGS[0]
        self.unit = UNITS[0]
        self.logarithmic = False
        self.battery = preferences.get_text("battery")
        self._lane_kinds = list[str]()
        self.hidden = list(filter(None, preferences.get_text("hidden lanes").split("\n")))
        try:
            parse_battery(self.battery)
        except InputError as error:
            logger.warning("The stored battery is ignored: %s", error)
            self.battery = ""
        self.aboutToShow.connect(self.populate_menu)

    def get_table_options(self) -> dict[str, Any]:
        return {
            "rail": self.rail,
            "split": self.split,
            "group": self.grouping,
            "unit": self.unit,
            "battery": self.battery,
        }

    def get_counter_options(self) -> dict[str, Any]:
        """Return the Counters page's options, which may have been entered for another run."""
        return self._preferences.get_counter_options()

    def set_rails(self, names: Sequence[str]) -> None:
        """List a new run's rails.

        The unit mAh is reset unless the battery gives a voltage, since the run may have none.
        """
        self._rails = list(names)
        self.rail = None
        self.unit = (
            UNITS[0] if self.unit == "mAh" and not parse_battery(self.battery).voltage_v else self.unit
        )

    def set_splits(self, splits: Sequence[str]) -> None:
        self._splits = splits
        self.split = self.split if self.split in splits else splits[0]

    def set_lane_kinds(self, kinds: Sequence[str]) -> None:
        self._lane_kinds = list(dict.fromkeys(kinds))

    def set_option(self, name: str, value: object) -> None:
        setattr(self, name, value)
        self.changed.emit()

    def populate_menu(self) -> None:
        self.clear()
        rails: dict[Any, str] = {None: "All rails"} | {rail: rail for rail in self._rails}
        choices = {
            "rail": ("Rail", rails),
            "split": ("Split", {name: _SPLITS[name] for name in self._splits}),
            "unit": ("Energy in", {unit: unit for unit in UNITS}),
        }
        for name, (title, texts) in choices.items():
            menu = self.addMenu(title)
            group = QActionGroup(menu)
            for value, text in texts.items():
                action = group.addAction(
                    menu.addAction(text.replace("&", "&&"), partial(self.set_option, name, value))
                )
                action.setCheckable(True)
                action.setChecked(getattr(self, name) == value)
        self.addAction("Battery…", self.ask_battery)
        self.addAction("Alignment…", self.alignment_requested.emit)
        self.addSeparator()
        toggles = {"Logarithmic power": (self.logarithmic, self.toggle_logarithmic)}
        toggles |= {
            kind: (kind not in self.hidden, partial(self.toggle_lanes, kind)) for kind in self._lane_kinds
        }
        for index, (text, (checked, toggle)) in enumerate(toggles.items()):
            action = self.addAction(text, toggle)
            action.setCheckable(True)
            action.setChecked(checked)
            if not index:
                self.addSeparator()

    def toggle_logarithmic(self) -> None:
        self.logarithmic = not self.logarithmic
        self.layout_changed.emit()

    def toggle_lanes(self, kind: str) -> None:
        self.hidden = sorted(set(self.hidden) ^ {kind})
        self._preferences.set_value("hidden lanes", "\n".join(self.hidden))
        self.layout_changed.emit()

    def ask_battery(self) -> None:
        prompt = "Its capacity, such as 3000 mAh 3.7 V or 11 Wh:"
        text, accepted = QInputDialog.getText(self.parentWidget(), "Battery", prompt, text=self.battery)
        try:
            if accepted:
                parse_battery(text)
                self._preferences.set_value("battery", text)
                self.set_option("battery", text)
        except InputError as error:
            self.input_rejected.emit(str(error))
