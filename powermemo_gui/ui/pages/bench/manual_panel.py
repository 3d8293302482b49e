"""Manual control of the bench's attenuators and supply."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QGridLayout, QLineEdit, QPushButton

from powermemo_gui.core.errors import PowerMemoError
from powermemo_gui.core.units import parse_number
from powermemo_gui.experiment.bench_tools.manual_control import (
    SwitchAction,
    control_attenuators,
    control_supply,
    describe_supply,
)
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.events import Attenuation, RunEvent
from powermemo_gui.ui.services.recording_session import RecordingSession
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.widgets.controls import ElidedLabel, Label, create_button
from powermemo_gui.ui.widgets.layout import STRETCH, Card, create_column, create_row, wrap_layout

_NOT_READ = "Not read yet"


class ManualPanel(Card):
    """During a run, the recorder sets an attenuator and stores what was applied."""

    def __init__(self, bench: Callable[[], Bench], session: RecordingSession, tasks: TaskRunner) -> None:
        super().__init__()
        self._get_bench = bench
        self._session = session
        self._tasks = tasks
        self.attenuation_fields: dict[str, QLineEdit] = {}
        self.applied_labels: dict[str, ElidedLabel] = {}
        self._attenuators = wrap_layout(QGridLayout())
        self.voltage = _create_number_field("Voltage")
        self.current = _create_number_field("Current limit")
        self.state = Label(_NOT_READ, "muted", wrap=True)
        switches: tuple[SwitchAction, ...] = ("on", "off", "cycle")
        self.switches = {
            switch: create_button(switch.capitalize(), partial(self.set_supply, switch))
            for switch in switches
        }
        self.read_supply_button = create_button(
            "Read", self.read_supply, "Query the supply without changing it"
        )
        self.read_buttons: dict[str, QPushButton] = {}
        levels = (
            self.voltage,
            Label("V"),
            self.current,
            Label("A at most"),
            create_button("Set", self.set_supply, "Apply these levels"),
            self.read_supply_button,
        )
        line = create_row(Label("Supply"), *levels, STRETCH, *self.switches.values(), spacing=4)
        self.supply = wrap_layout(create_column(line, self.state, spacing=4))
        self._layout = create_column(
            Label("Manual control", "heading"), self._attenuators, self.supply, spacing=6
        )
        self.set_content(self._layout, margin=8)
        session.event_received.connect(self._handle_event)

    def show_parts(self, attenuators: Sequence[str], has_supply: bool) -> None:
        self.setVisible(bool(attenuators) or has_supply)
        self.supply.setVisible(has_supply)
        self._attenuators.setVisible(bool(attenuators))
        if list(attenuators) == list(self.attenuation_fields):
            return
        self.attenuation_fields = {
            name: _create_number_field(f"Attenuation of {name}") for name in attenuators
        }
        self.applied_labels = {name: ElidedLabel(_NOT_READ, "muted") for name in attenuators}
        self.read_buttons = {
            name: create_button(
                "Read", partial(self._control_attenuator, name, None), "Query it without changing it"
            )
            for name in attenuators
        }
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        for index, (name, field) in enumerate(self.attenuation_fields.items()):
            apply = partial(self.set_attenuation, name)
            field.returnPressed.connect(apply)
            cells = (
                ElidedLabel(f"Attenuator {name}"),
                field,
                Label("dB"),
                create_button("Set", apply, "Apply this attenuation"),
                self.read_buttons[name],
            )
            for column_index, cell in enumerate((*cells, self.applied_labels[name])):
                grid.addWidget(cell, index, column_index)
        grid.setColumnStretch(5, 1)
        new_widget = wrap_layout(grid)
        self._layout.replaceWidget(self._attenuators, new_widget)
        self._attenuators.deleteLater()
        self._attenuators = new_widget

    def set_attenuation(self, name: str) -> None:
        """Apply the attenuation typed for the attenuator `name`, or read it if the field is empty."""
        try:
            requested_db = parse_number(self.attenuation_fields[name].text(), "Attenuation")
        except PowerMemoError as error:
            self._tasks.failed.emit(str(error))
            return
        self._control_attenuator(name, requested_db)

    def _control_attenuator(self, name: str, requested_db: float | None) -> None:
        try:
            if recorder := self._session.recorder:
                if requested_db is not None:
                    recorder.send_command(Attenuation(name, requested_db))
                return
            bench = self._get_bench()
        except PowerMemoError as error:
            self._tasks.failed.emit(str(error))
            return
        self._tasks.start(
            (self, name),
            "Reading the attenuator" if requested_db is None else "Setting the attenuator",
            lambda _: control_attenuators(bench, requested_db, name),
            lambda applied_db: self._handle_event(Attenuation(name, applied_db[name])),
        )

    def read_supply(self) -> None:
        """Show the supply's state, ignoring the typed levels."""
        try:
            bench = self._get_bench()
        except PowerMemoError as error:
            self._tasks.failed.emit(str(error))
            return
        self._tasks.start(
            (self, "read supply"),
            "Reading the supply",
            lambda _: control_supply(bench, None),
            lambda state: self.state.setText(describe_supply(state)),
        )

    def set_supply(self, switch: SwitchAction | None = None) -> None:
        try:
            bench = self._get_bench()
            levels = (
                parse_number(self.voltage.text(), "Voltage"),
                parse_number(self.current.text(), "Current limit"),
            )
        except PowerMemoError as error:
            self._tasks.failed.emit(str(error))
            return
        self._tasks.start(
            self,
            "Setting the supply",
            lambda _: control_supply(bench, switch, *(() if switch == "off" else levels)),
            lambda state: self.state.setText(describe_supply(state)),
        )

    def _handle_event(self, event: RunEvent) -> None:
        if isinstance(event, Attenuation) and event.attenuator in self.applied_labels:
            self.applied_labels[event.attenuator].setText(f"{event.attenuation_db:g} dB applied")


def _create_number_field(name: str) -> QLineEdit:
    field = QLineEdit()
    field.setFixedWidth(58)
    field.setAccessibleName(name)
    field.setToolTip(name)
    return field
