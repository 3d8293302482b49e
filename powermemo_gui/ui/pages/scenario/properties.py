"""The properties of the object selected on the plan or, with no selection, of the channel model."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_number
from powermemo_gui.mobility import editing
from powermemo_gui.mobility.draft import ScenarioDraft
from powermemo_gui.mobility.models import PATH_LOSS_MODELS
from powermemo_gui.mobility.walk import WALKING_SPEED_M_S
from powermemo_gui.ui.widgets.controls import Label
from powermemo_gui.ui.widgets.layout import STRETCH, create_row, wrap_layout

_CAPTIONS = {
    "x": "x (m)",
    "y": "y (m)",
    "speed": "Speed (m/s)",
    "in": "or in (s)",
    "pause": "Pause (s)",
    "loss": "Loss (dB)",
    "power": "Power (dBm)",
    "frequency": "MHz",
    "width": "Width (m)",
    "level": "Shadowing (dB)",
    "seed": "Seed",
}
_FIELDS_BY_STATEMENT = {
    "": ("Model", "level", "seed"),
    "start": ("Start", "x", "y", "pause"),
    "move": ("Waypoint", "x", "y", "speed", "in", "pause"),
    "wall": ("Wall", "loss"),
    "ap": ("Access point", "x", "y", "power", "frequency"),
    "plan": ("Image", "x", "y", "width"),
}


class PropertyBar(QWidget):
    edited = Signal(str)
    input_rejected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._draft = ScenarioDraft()
        self._line: int | None = None
        self._title = Label(role="heading")
        self.model = QComboBox()
        self.model.addItems(list(PATH_LOSS_MODELS))
        self.model.setAccessibleName("Channel model")
        self.model.textActivated.connect(
            lambda name: self.edited.emit(editing.set_setup_statement(self._draft.text, f"model {name}"))
        )
        self.fields = {key: QLineEdit() for key in _CAPTIONS}
        self._field_widgets = {}
        for key, field in self.fields.items():
            field.setFixedWidth(56)
            field.setAccessibleName(_CAPTIONS[key])
            field.editingFinished.connect(partial(self._on_field_edited, key))
            self._field_widgets[key] = wrap_layout(
                create_row(Label(_CAPTIONS[key], "muted"), field, spacing=4)
            )
        self.setLayout(create_row(self._title, self.model, *self._field_widgets.values(), STRETCH))
        self.setFixedHeight(self.model.sizeHint().height() + 2)
        self.setMinimumWidth(1)

    def show_line(self, draft: ScenarioDraft, line: int | None) -> None:
        self._draft = draft
        self._line = line
        statement = draft.statements[line] if line else None
        site = draft.site
        title, *keys = _FIELDS_BY_STATEMENT[statement.kind if statement else ""]
        values = {key: argument.value for key, argument in statement.values.items()} if statement else {}
        if line and (pause := editing.find_pause_line(draft.statements, line)):
            values["pause"] = draft.statements[pause].get_number("time")
        elif not line and site.shadowing:
            values = {"level": site.shadowing.sigma_db, "seed": site.shadowing.seed}
        defaults = {
            "loss": PATH_LOSS_MODELS[site.model].wall_db,
            "power": 20,
            "frequency": 2400,
            "pause": 0,
            "level": 0,
        }
        defaults |= {} if "in" in values else {"speed": WALKING_SPEED_M_S}
        self._title.setText(title)
        self.model.setVisible(not line)
        self.model.setCurrentText(site.model)
        for key, field in self.fields.items():
            self._field_widgets[key].setVisible(key in keys and (key != "seed" or bool(site.shadowing)))
            field.setText(editing.format_number(values[key]) if key in values else "")
            field.setPlaceholderText(f"{defaults[key]:g}" if key in defaults else "")

    def _on_field_edited(self, key: str) -> None:
        field = self.fields[key]
        if not field.isModified():
            return
        field.setModified(False)
        try:
            self.edited.emit(self._build_edited_script(key, parse_number(field.text(), _CAPTIONS[key])))
        except InputError as error:
            self.input_rejected.emit(str(error))

    def _build_edited_script(self, key: str, value: float | None) -> str:
        text = self._draft.text
        line = self._line
        if line and key == "pause":
            return editing.set_pause(text, line, value or 0)
        if key == "level" and not ((shadowing := self._draft.find_statement("shadowing")) and value):
            if shadowing:
                return editing.remove_statement(text, shadowing[0])
            return (
                editing.set_setup_statement(text, f"shadowing {editing.format_number(value)} dB")
                if value
                else text
            )
        line = line or (self._draft.find_statement("shadowing") or [None])[0]
        return editing.set_values(text, line, {key: value}) if line and value is not None else text
