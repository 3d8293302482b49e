"""The list of a bench's parts, and the form of the selected part."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QMenu, QPushButton, QWidget

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.table import Table
from powermemo_gui.experiment.bench_tools.checks import TablePath
from powermemo_gui.experiment.config.bench_draft import ZERO_KEYS, BenchDraft
from powermemo_gui.experiment.config.drivers import ATTENUATOR_DRIVERS, get_meter_drivers
from powermemo_gui.instruments.meters.nidaq_settings import NiSettings
from powermemo_gui.ui.forms.settings_form import SettingsForm
from powermemo_gui.ui.forms.target_form import HOST_HINT
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, create_button
from powermemo_gui.ui.widgets.keyboard import assign_mnemonics, set_tab_order
from powermemo_gui.ui.widgets.layout import STRETCH, ScrollArea, create_column, create_row, wrap_layout

_KIND_TITLES = {
    "meters": "Meter",
    "rails": "Rail",
    "attenuators": "Attenuator",
    "supply": "Supply",
    "hooks": "Hooks",
    "virtual": "Simulation",
}
_HINTS = {
    "": "Add a meter, say how its rails are wired, and press Preview. Once saved, runs use this bench.",
    "rails": "It needs a current input with its shunt or clamp, and a voltage.",
    "hooks": "Commands for this computer's shell, run in the bench file's folder. Only a run starts them.",
    "supply": "Connecting changes nothing. START applies these levels, and switches it on if it is off.",
}


class BenchEditor(QWidget):
    edited = Signal()
    input_rejected = Signal(str)
    test_requested = Signal(object)
    zero_requested = Signal(str)
    calibration_requested = Signal(str)
    discovery_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.draft = BenchDraft()
        self.part: TablePath = ()
        self.form: SettingsForm | None = None
        self._discovered_devices: list[dict[str, Any]] = []
        self.list = QListWidget()
        self.list.setAccessibleName("Parts of the bench")
        self.list.setFixedWidth(186)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.currentRowChanged.connect(lambda index: self.select_part(self.draft.list_parts()[index]))
        self.add_button = QPushButton("Add")
        self.add_menu = QMenu(self)
        self.add_button.setMenu(self.add_menu)
        self.add_menu.aboutToShow.connect(self.populate_add_menu)
        self.find_button = create_button(
            "Find devices", self.discovery_requested.emit, "Look on this computer's own buses"
        )
        self._title = ElidedLabel(role="heading")
        self._hint = Label(role="muted", wrap=True)
        self._area = ScrollArea()
        self.test_button = create_button(
            "Test", lambda: self.test_requested.emit(self.part[:2]), "It changes no output"
        )
        self.zero_button = create_button(
            "Zero…", lambda: self.zero_requested.emit(self.part[1]), "Store offset and noise floor"
        )
        self.calibrate_button = create_button(
            "Calibrate",
            lambda: self.calibration_requested.emit(self.part[1]),
            "Step it, and read the target's signal",
        )
        self.remove_button = create_button("Remove", self._remove_part)
        buttons = self.test_button, self.zero_button, self.calibrate_button, self.remove_button
        heading = create_row(self._title, *buttons, spacing=4, grow=self._title)
        left = create_column(
            self.list, create_row(self.add_button, self.find_button, spacing=4), spacing=4, grow=self.list
        )
        right = create_column(heading, self._hint, self._area, spacing=6, grow=self._area)
        self.setLayout(create_row(left, right, spacing=12, grow=right))

    def show_draft(self, draft: BenchDraft) -> None:
        self.draft = draft
        self.select_part(self.part if self.part in draft.list_parts() else ())

    def show_found(self, devices: Table) -> None:
        self._discovered_devices = list(devices)

    def select_part(self, part: TablePath) -> None:
        self.part = part
        draft = self.draft
        self._populate_list()
        model = draft.get_settings_class(part)
        kind = "".join(part[:1])
        self._title.setText(getattr(model, "title", None) or _format_part_label(part).strip())
        self._hint.setText(
            _HINTS.get(kind, "") if model else "Its driver is not known. Install that, or remove this."
        )
        self._hint.setVisible(bool(self._hint.text()))
        self.test_button.setVisible(kind in ("meters", "attenuators", "supply"))
        self.zero_button.setVisible(kind == "rails")
        self.calibrate_button.setVisible(kind == "attenuators")
        self.remove_button.setVisible(bool(part) and (len(part) < 3 or bool(draft.get_table(part))))
        self.form = (
            SettingsForm(model, draft.get_table(part), draft.get_choices(part), ("driver",))
            if model
            else None
        )
        if self.form:
            self.form.edited.connect(self.set_value)
            if len(part) == 2 or (len(part) > 2 and "pin" in draft.get_table(part)):
                self._add_name_field(self.form)
            elif not part:
                self._add_host_field(self.form)
        self._area.replace_content(wrap_layout(create_column(*filter(None, [self.form]), STRETCH)))
        if self.form:
            assign_mnemonics(self.form)
            set_tab_order(self.remove_button, *sorted(self.form.fields.values(), key=self.form.get_row_index))

    def set_value(self, key: str, value: Any) -> None:
        self.draft.set_field(self.part, key, value)
        if self.form and self.part[:1] == ("rails",) and key in ("meter", "current"):
            for zero_key in ZERO_KEYS:
                self.form.show_value(zero_key, None)
            for input_key in ("current", "voltage", "power") if key == "meter" else ():
                self.form.set_choices(input_key, self.draft.get_choices(self.part)[input_key])
        self._populate_list()
        self.edited.emit()

    def add_part(self, kind: str, fields: dict[str, Any]) -> None:
        self._apply_change(lambda: self.draft.add_part(kind, dict(fields)))

    def replace_setting_keys(self, problem: str) -> str:
        """Return the validation message `problem` with the file's keys replaced by the form's labels."""
        for part in self.draft.list_parts():
            label = _format_part_label(part).strip()
            path = ".".join(part)
            for key, field in getattr(self.draft.get_settings_class(part), "model_fields", {}).items():
                if field.title and part:
                    problem = problem.replace(f"'{path}.{key}'", f"{label}: {field.title}")
                    if f"[{path}]" in problem:
                        problem = problem.replace(f"'{key}'", field.title)
            problem = problem.replace(f"[{path}]", label)
        return problem.removeprefix("The bench: ")

    def populate_add_menu(self) -> None:
        menu = self.add_menu
        draft = self.draft
        menu.clear()

        def add_item(parent_menu: QMenu, text: str, handler: Callable[[], object]) -> None:
            parent_menu.addAction(text.replace("&", "&&")).triggered.connect(lambda: handler())

        for device in self._discovered_devices:
            fields = {"driver": device["driver"], device["setting"]: device["value"]}
            add_item(menu, device["device"], partial(self.add_part, device["kind"], fields))
        menu.addSeparator()
        for kind, drivers in (("meters", get_meter_drivers()), ("attenuators", ATTENUATOR_DRIVERS)):
            submenu = menu.addMenu(_KIND_TITLES[kind])
            for name, driver in drivers.items():
                add_item(submenu, driver.title, partial(self.add_part, kind, {"driver": name}))
        add_item(menu, "Rail", partial(self.add_part, "rails", {}))
        for name in draft.list_names("meters"):
            if draft.get_settings_class(("meters", name)) is NiSettings:
                add_item(
                    menu, f"Spare pin on {name}", partial(self._apply_change, partial(draft.add_pin, name))
                )
        for kind in ("supply", "hooks"):
            add_item(menu, _KIND_TITLES[kind], partial(self.add_part, kind, {}))

    def _apply_change(self, change: Callable[[], TablePath]) -> None:
        self.select_part(change())
        self.edited.emit()

    def _remove_part(self) -> None:
        self.draft.remove_part(self.part)
        self._apply_change(tuple)

    def _populate_list(self) -> None:
        parts = self.draft.list_parts()
        with QSignalBlocker(self.list):
            while self.list.count() > len(parts):
                self.list.takeItem(len(parts))
            for index, part in enumerate(parts):
                if index == self.list.count():
                    self.list.addItem(QListWidgetItem())
                self.list.item(index).setText(_format_part_label(part))
            self.list.setCurrentRow(parts.index(self.part) if self.part in parts else 0)

    def _add_name_field(self, form: SettingsForm) -> None:
        name = form.fields["name"] = QLineEdit(self.part[-1], maxLength=60)
        form.rows.insertRow(0, "&Name", name)

        def rename_part() -> None:
            if form is self.form and name.text().strip() != self.part[-1]:
                try:
                    self.part = self.draft.rename_part(self.part, name.text().strip())
                except InputError as error:
                    name.setText(self.part[-1])
                    self.input_rejected.emit(str(error))
                self._populate_list()
                self.edited.emit()

        name.editingFinished.connect(rename_part)

    def _add_host_field(self, form: SettingsForm) -> None:
        target = self.draft.fields.get("target")
        host = form.fields["host"] = QLineEdit(placeholderText=HOST_HINT)
        host.setText(str(target.get("host", "") if isinstance(target, dict) else target or ""))
        host.setToolTip("An experiment's own target goes over it. With none, runs record power alone")
        form.rows.insertRow(1, "Target", host)

        def store_host(text: str) -> None:
            part, key = (("target",), "host") if isinstance(target, dict) else ((), "target")
            self.draft.set_field(part, key, text.strip() or None)
            self.edited.emit()

        host.textChanged.connect(store_host)


def _format_part_label(part: TablePath) -> str:
    if len(part) > 2:
        return f"      Input {part[-1]}"
    return " ".join([_KIND_TITLES[part[0]], *part[1:]]) if part else "General"
