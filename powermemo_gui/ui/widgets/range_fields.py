"""The fields for a range's start and end."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from powermemo_gui.core.errors import InputError
from powermemo_gui.core.units import parse_number
from powermemo_gui.ui.widgets.controls import Label, create_field_label
from powermemo_gui.ui.widgets.layout import create_row


class RangeFields(QWidget):
    """An empty field, and None, stand for that end of the run."""

    range_entered = Signal(object, object)
    input_rejected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.start = QLineEdit()
        self.end = QLineEdit()
        for edit, name in ((self.start, "Start of the range"), (self.end, "End of the range")):
            edit.setFixedWidth(74)
            edit.setAccessibleName(name)
            edit.editingFinished.connect(self._on_editing_finished)
        labels = create_field_label(self.start, "Fro&m"), create_field_label(self.end, "&to")
        self.setLayout(create_row(labels[0], self.start, labels[1], self.end, Label("s"), spacing=4))

    def show_span(self, span_s: tuple[float, float]) -> None:
        for edit, seconds in zip((self.start, self.end), span_s, strict=True):
            edit.setPlaceholderText(f"{round(seconds, 4):.8g}")

    def show_range(self, start_s: float | None, end_s: float | None) -> None:
        for edit, seconds in ((self.start, start_s), (self.end, end_s)):
            edit.setText("" if seconds is None else str(seconds).removesuffix(".0"))
            edit.setCursorPosition(0)

    def _on_editing_finished(self) -> None:
        if self.start.isModified() or self.end.isModified():
            try:
                self.range_entered.emit(
                    parse_number(self.start.text(), "From"), parse_number(self.end.text(), "To")
                )
            except InputError as error:
                self.input_rejected.emit(str(error))
