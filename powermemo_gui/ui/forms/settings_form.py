"""A form made from a group of settings, so that a new driver needs no window code."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast, get_args, get_origin

from pydantic import SecretStr
from pydantic.fields import FieldInfo
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QLineEdit, QWidget

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.settings import Settings, equal_ignoring_case_and_separators, get_literal_choices
from powermemo_gui.core.units import parse_number
from powermemo_gui.ui.widgets.controls import format_tooltip


class SettingsForm(QWidget):
    """`edited` carries a key and its value as a file stores it, or None for the default.

    Text that is not a number is passed as text, so that the settings' validation reports it.
    """

    edited = Signal(str, object)

    def __init__(
        self,
        model: type[Settings],
        values: Mapping[str, Any],
        suggestions: Mapping[str, Sequence[str]],
        excluded_keys: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.rows = QFormLayout(self, verticalSpacing=5)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.fields: dict[str, QWidget] = {}
        for key, field in model.model_fields.items():
            types = {
                get_origin(annotation) or annotation
                for annotation in (field.annotation, *get_args(field.annotation))
            }
            if (
                key in excluded_keys
                or dict in types
                or any(hasattr(annotation, "model_fields") for annotation in types)
            ):
                continue
            editor = self.fields[key] = self._create_editor(
                key, field, types, values.get(key), suggestions.get(key)
            )
            title = field.title or key.replace("_", " ").capitalize()
            editor.setAccessibleName(title)
            editor.setToolTip(
                format_tooltip("\n".join(filter(None, [field.description, f"In the file: {key}"])))
            )
            self.rows.addRow(title.replace("&", "&&"), editor)

    def get_row_index(self, field: QWidget) -> int:
        return cast(tuple[int, object], self.rows.getWidgetPosition(field))[0]

    def show_value(self, key: str, value: Any) -> None:
        edit = self.fields.get(key)
        if isinstance(edit, QLineEdit):
            with QSignalBlocker(edit):
                edit.setText(_format_value(value))

    def set_choices(self, key: str, suggestions: Sequence[str]) -> None:
        box = self.fields[key]
        if isinstance(box, QComboBox) and (edit := box.lineEdit()):
            with QSignalBlocker(edit):
                typed = edit.text()
                box.clear()
                box.addItems(suggestions)
                box.setCurrentIndex(-1)
                edit.setText(typed)

    def _create_editor(
        self, key: str, field: FieldInfo, types: set[Any], value: Any, suggestions: Sequence[str] | None
    ) -> QWidget:
        emit_value = partial(self.edited.emit, key)
        default = None if field.is_required() else field.default
        if bool in types:
            check_box = QCheckBox()
            check_box.setChecked(bool(default if value is None else value))
            check_box.toggled.connect(lambda checked: emit_value(None if checked == default else checked))
            return check_box
        if choices := get_literal_choices(field.annotation):
            box = QComboBox()
            if default is None:
                box.addItem("Choose…" if field.is_required() else "Default", None)
            for choice in choices:
                box.addItem(str(choice), None if choice == default else choice)
            current_text = str(default if value is None else value)
            box.setCurrentIndex(
                next(
                    (
                        index
                        for index in range(box.count())
                        if equal_ignoring_case_and_separators(box.itemText(index), current_text)
                    ),
                    0,
                )
            )
            box.currentIndexChanged.connect(lambda: emit_value(box.currentData()))
            return box
        edit = QLineEdit()
        editor: QWidget = edit
        if suggestions is not None:
            editor = box = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
            box.addItems(suggestions)
            box.setCurrentIndex(-1)
            edit = box.lineEdit() or edit
        edit.setText(_format_value(value))
        edit.setCursorPosition(0)
        edit.setPlaceholderText(_format_value(default) or (field.description or "").split(". Default: ")[-1])
        edit.setEchoMode(QLineEdit.EchoMode.Password if SecretStr in types else QLineEdit.EchoMode.Normal)
        edit.textChanged.connect(lambda text: emit_value(_parse_value(text.strip(), types)))
        return editor


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return "" if value is None else str(value).removesuffix(".0" if isinstance(value, float) else "")


def _parse_value(text: str, types: set[Any]) -> Any:
    if tuple in types and re.fullmatch(r"\d+([ ,;]+\d+)*", text):
        return [int(digits) for digits in re.findall(r"\d+", text)]
    with suppress(InputError):
        if types & {int, float} and (number := parse_number(text, "")) is not None:
            return int(number) if number.is_integer() and abs(number) < 1e15 else number
    return text or None
