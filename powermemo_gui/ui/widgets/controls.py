"""Buttons, labels and fields that every page uses. None of them interprets its text as markup."""

import html
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QApplication,
    QFileDialog,
    QFrame,
    QLabel,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from powermemo_gui.core.files import expand_home
from powermemo_gui.ui.widgets.layout import create_column, create_row


def create_button(text: str, clicked: Callable[[], object], tooltip: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setAutoDefault(False)
    widget.setToolTip(tooltip)
    widget.clicked.connect(lambda: clicked())
    return widget


def create_tool_button(text: str, clicked: Callable[[], object], tooltip: str = "") -> QToolButton:
    widget = QToolButton()
    widget.setObjectName("tool")
    widget.setText(text)
    widget.setToolTip(tooltip)
    widget.clicked.connect(lambda: clicked())
    return widget


def set_role(widget: QWidget, role: str) -> None:
    """Apply the theme's style `role` to `widget`."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def commit_pending_edit() -> None:
    """Emit `editingFinished` for the focused field, which keeps the focus when a shortcut is used."""
    field = QApplication.focusWidget()
    if isinstance(field, QLineEdit) and field.isModified():
        field.editingFinished.emit()


def format_tooltip(text: str) -> str:
    """Return `text` escaped for a tooltip, in which Qt would otherwise detect markup."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""


class Label(QLabel):
    def __init__(self, text: str = "", role: str = "", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wrap)
        self.setText(text)
        if wrap:  # a long path must not widen the window
            self.setMinimumWidth(1)
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)


def create_field_label(field: QWidget, text: str, role: str = "") -> Label:
    """Return a label whose mnemonic, marked with `&`, focuses `field`.

    Screen readers use it as the field's name.
    """
    label = Label(text, role)
    label.setBuddy(field)
    return label


class FilterField(QLineEdit):
    """A text filter. Ctrl+F focuses the one that is visible."""

    def __init__(self, text: str = "Filter", width: int = 120) -> None:
        super().__init__(placeholderText=text, clearButtonEnabled=True)
        self.setAccessibleName(text)
        self.setToolTip("Ctrl+F")
        self.setFixedWidth(width)


class ElidedLabel(Label):
    """A single line of text that is elided when space is short."""

    def setText(self, text: str) -> None:
        super().setText(" ".join(text.split()))
        self.setToolTip(format_tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(min(self.sizeHint().width(), 60), super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


class SourceBadge(Label):
    """Shows whether the values beside it are measured, estimated or simulated."""

    def __init__(self) -> None:
        super().__init__(role="badge")
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.hide()

    def show_source(self, source: str | None) -> None:
        self.setText((source or "").upper())
        is_measured = source == "measured"
        self.setToolTip(f"These figures {'come' if is_measured else 'do not come'} from a real meter.")
        set_role(self, "real" if is_measured else "badge")
        self.setVisible(bool(source))


class ClippedBadge(Label):
    def __init__(self) -> None:
        super().__init__("CLIPPED", "alarm")
        self.setToolTip("An input reached the end of its range, so these figures are wrong.")
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.hide()


class Readout(QWidget):
    """A figure under its caption."""

    def __init__(self, caption: str) -> None:
        super().__init__()
        self.caption = Label(caption, "muted")
        self.value = Label("–", "figure")
        self.value.setAccessibleName(caption)
        self.value.setFixedWidth(116)  # so that changing digits move nothing
        self.setLayout(create_column(self.caption, self.value, spacing=0))

    def show_text(self, text: str) -> None:
        self.value.setText(text or "–")


class Banner(QFrame):
    """A non-modal message that stays until it is dismissed."""

    def __init__(self) -> None:
        super().__init__()
        self.message = Label(wrap=True)
        dismiss = QToolButton()
        dismiss.setText("Dismiss")
        dismiss.setAutoRaise(True)
        dismiss.clicked.connect(self.hide)
        layout = create_row(self.message, dismiss, grow=self.message)
        layout.setContentsMargins(10, 5, 5, 5)
        self.setLayout(layout)
        self.hide()

    def show_error(self, text: str) -> None:
        self._show_message(text, "error")

    def show_notice(self, text: str) -> None:
        self._show_message(text, "notice")

    def _show_message(self, text: str, role: str) -> None:
        self.message.setText(text[:2000])
        set_role(self, role)
        self.show()


class PathField(QWidget):
    """A path field with a Browse button. If `name_filter` is None, it selects a directory."""

    changed = Signal()

    def __init__(self, title: str, name_filter: str | None, placeholder: str = "") -> None:
        super().__init__()
        self._title = title
        self._filter = name_filter
        self.edit = QLineEdit(placeholderText=placeholder, clearButtonEnabled=True)
        self.edit.setAccessibleName(title)
        self.edit.textChanged.connect(self.changed)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # or the Alt key of its label does nothing
        self.setFocusProxy(self.edit)
        self.setLayout(create_row(self.edit, create_button("Browse…", self._browse_path), spacing=4))

    def path(self) -> Path | None:
        text = self.edit.text().strip().strip('"')
        return expand_home(text) if text else None

    def set_path(self, path: Path | None) -> None:
        self.edit.setText(str(path or ""))

    def _browse_path(self) -> None:
        if self._filter is None:
            name = QFileDialog.getExistingDirectory(self, self._title, self.edit.text())
        else:
            name, _ = QFileDialog.getOpenFileName(self, self._title, self.edit.text(), self._filter)
        if name:
            self.set_path(Path(name))
