"""The import dialog's list of rails, with one row of options for each."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QHeaderView, QLineEdit, QTableWidget, QWidget

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.streams import ROLES
from powermemo_gui.core.units import parse_number
from powermemo_gui.importers.power.preview import Preview
from powermemo_gui.importers.request import MAX_RAILS, NO_PARENT
from powermemo_gui.ui.widgets.controls import create_button, create_tool_button
from powermemo_gui.ui.widgets.keyboard import set_tab_order
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row

_AUTOMATIC = "Automatic"
# The label of each field of `ImportRequest`, in the order of the table's columns.
_LABELS = {
    "column": "Rail column",
    "role": "Role",
    "cpus": "CPUs it feeds",
    "parent": "Parent rail",
    "voltage_v": "Voltage (V)",
    "shunt_ohms": "Shunt (Ω)",
}
_PLACEHOLDERS = {"cpus": "Such as 4-7", "voltage_v": "If it is fixed", "shunt_ohms": "If across one"}
_MAX_VISIBLE_ROWS = 4


class RailRow:
    """The editors of one rail, by the name of their field in `ImportRequest`."""

    def __init__(self, column_names: Sequence[str], values: Mapping[str, Any]) -> None:
        self.boxes = {name: QComboBox() for name in ("column", "role", "parent")}
        self.edits = {name: QLineEdit(placeholderText=text) for name, text in _PLACEHOLDERS.items()}
        _fill_box(self.boxes["column"], column_names, values.get("column"))
        _fill_box(self.boxes["role"], ROLES, values.get("role"))
        parent = values.get("parent")
        _fill_box(self.boxes["parent"], [parent] if parent else [], parent)
        for name, edit in self.edits.items():
            edit.setText(str(values.get(name) or "").removesuffix(".0"))
        editors: dict[str, QWidget] = {**self.boxes, **self.edits}
        self.editors = [editors[name] for name in _LABELS]
        for name, label in _LABELS.items():
            editors[name].setAccessibleName(label)

    def get_value(self, name: str) -> str | float | None:
        """Return the field's value, or None if it is not set. Raises InputError for a malformed number."""
        if name in self.boxes:
            choice: str | None = self.boxes[name].currentData()
            return choice
        text = self.edits[name].text().strip()
        if name == "cpus":
            return text or None
        return parse_number(text, _LABELS[name].partition(" (")[0])


class RailList(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[RailRow] = []
        self._column_names: Sequence[str] = ()
        self._rail_keys: Sequence[str] = ()
        self._table = QTableWidget(0, len(_LABELS) + 1)
        self._table.setAccessibleName("Rails")
        self._table.setHorizontalHeaderLabels([*_LABELS.values(), ""])
        self._table.verticalHeader().hide()
        self._table.setShowGrid(False)
        self._table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self._table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._table.setTabKeyNavigation(False)
        header = self._table.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        for index, width in {1: 130, 2: 105, 4: 105, 5: 105, 6: 70}.items():
            header.resizeSection(index, width)
        for index in (0, 3):
            header.setSectionResizeMode(index, QHeaderView.ResizeMode.Stretch)
        self.add_button = create_button("Add rail", self._add_next_rail, "Import another rail from this file")
        self.add_all_button = create_button("Add all", self._add_all_rails, "Import every rail in this file")
        buttons = create_column(self.add_button, self.add_all_button, STRETCH, spacing=4)
        self.setLayout(create_row(self._table, buttons, grow=self._table))
        self.set_options({}, [])

    def get_options(self) -> dict[str, Any]:
        """Return the fields of `ImportRequest`: plain values for one rail, lists for several.

        Raises InputError for a malformed number, or if one of several rails has no column.
        """
        options = {name: [rail.get_value(name) for rail in self.rows] for name in _LABELS}
        if len(self.rows) == 1:
            return {name: values[0] for name, values in options.items()}
        if None in options["column"]:
            raise InputError("Choose a “Rail column” for each rail, or remove the rail.")
        return options

    def set_options(self, options: Mapping[str, Any], column_names: Sequence[str]) -> None:
        """Replace the rows with those of `options`, a result of `get_options`."""
        self._column_names = column_names
        self._table.setRowCount(0)
        self.rows = []
        if isinstance(options.get("column"), list):
            for index in range(len(options["column"])):
                self._append_row({name: options[name][index] for name in _LABELS if name in options})
        else:
            self._append_row(options)
        self._update_rows()

    def show_preview(self, preview: Preview) -> None:
        """Show the role that each rail gets by default, and offer the rails that the file has."""
        self._rail_keys = preview.rail_keys
        for index, rail_row in enumerate(self.rows):
            text = _AUTOMATIC
            if len(preview.rails) == len(self.rows) and not preview.rails[index].stated_role:
                text = f"Auto: {preview.rails[index].role}"
            rail_row.boxes["role"].setItemText(0, text)
        self._update_buttons()

    def _append_row(self, values: Mapping[str, Any]) -> None:
        rail_row = RailRow(self._column_names, values)
        remove_button = create_tool_button(
            "Remove", partial(self._remove_row, rail_row), "Do not import this rail"
        )
        index = len(self.rows)
        self.rows.append(rail_row)
        self._table.insertRow(index)
        for column_index, editor in enumerate([*rail_row.editors, remove_button]):
            self._table.setCellWidget(index, column_index, editor)
        self._table.setRowHeight(index, rail_row.boxes["column"].sizeHint().height() + 2)
        for box in rail_row.boxes.values():
            box.activated.connect(self._on_edited)
        for edit in rail_row.edits.values():
            edit.textEdited.connect(self.edited)

    def _remove_row(self, rail_row: RailRow) -> None:
        self._table.removeRow(self.rows.index(rail_row))
        self.rows.remove(rail_row)
        self._on_edited()

    def _list_unused_keys(self) -> list[str]:
        selected = [rail.get_value("column") for rail in self.rows]
        return [key for key in self._rail_keys if key not in selected]

    def _add_next_rail(self) -> None:
        self._add_rails(1)

    def _add_all_rails(self) -> None:
        self._add_rails(MAX_RAILS - len(self.rows))

    def _add_rails(self, max_count: int) -> None:
        """Append up to `max_count` of the file's unused rails, after filling rows that have no column."""
        keys = self._list_unused_keys()
        for rail_row in self.rows:
            if keys and rail_row.get_value("column") is None:
                _fill_box(rail_row.boxes["column"], self._column_names, keys.pop(0))
        for key in keys[:max_count]:
            self._append_row({"column": key})
        if not keys and max_count == 1:
            self._append_row({})
        self._on_edited()

    def _on_edited(self) -> None:
        self._update_rows()
        self.edited.emit()

    def _update_rows(self) -> None:
        keys = [rail.boxes["column"].currentData() for rail in self.rows]
        has_several = len(self.rows) > 1
        tab_order: list[QWidget] = [self._table]
        for index, rail_row in enumerate(self.rows):
            parent_box = rail_row.boxes["parent"]
            others = [key for key in keys if key and key != keys[index]]
            _fill_box(parent_box, [NO_PARENT, *others] if has_several else [], parent_box.currentData())
            parent_box.setEnabled(has_several)
            remove_button = self._table.cellWidget(index, len(_LABELS))
            remove_button.setEnabled(has_several)
            tab_order += [*rail_row.editors, remove_button]
        set_tab_order(*tab_order, self.add_button, self.add_all_button)
        rows_height = min(len(self.rows), _MAX_VISIBLE_ROWS) * self._table.rowHeight(0)
        header_height = self._table.horizontalHeader().sizeHint().height()
        self._table.setFixedHeight(header_height + rows_height + 2 * self._table.frameWidth())
        self.setFixedHeight(max(self._table.height(), 2 * self.add_button.sizeHint().height() + 4))
        self._update_buttons()

    def _update_buttons(self) -> None:
        has_room = len(self.rows) < MAX_RAILS
        self.add_button.setEnabled(has_room and bool(self._column_names))
        self.add_all_button.setEnabled(
            has_room and len(self._rail_keys) > 1 and bool(self._list_unused_keys())
        )


def _fill_box(box: QComboBox, choices: Sequence[str], selected: str | None) -> None:
    box.clear()
    box.addItem(_AUTOMATIC, None)
    for choice in choices:
        box.addItem(choice, choice)
    box.setCurrentIndex(max(box.findData(selected), 0))
