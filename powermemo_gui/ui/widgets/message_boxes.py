"""Modal questions and save dialogs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFileDialog,
    QMessageBox,
    QWidget,
)

from powermemo_gui.core.errors import InputError


def ask_question(parent: QWidget, question: str, answers: dict[str, QMessageBox.ButtonRole]) -> str | None:
    """Return the text of the clicked button, or None for the reject button and for Escape."""
    box = QMessageBox(
        QMessageBox.Icon.Question, "PowerMemo", question, QMessageBox.StandardButton.NoButton, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setStyleSheet("QLabel#qt_msgbox_label { min-width: 440px; }")  # a key's fingerprint fits on one line
    buttons = {text: box.addButton(text, role) for text, role in answers.items()}
    box.exec()
    box.deleteLater()
    selected = (text for text, answer_button in buttons.items() if answer_button is box.clickedButton())
    return next((text for text in selected if answers[text] != QMessageBox.ButtonRole.RejectRole), None)


def confirm(parent: QWidget, question: str, yes: str, no: str = "Cancel") -> bool:
    """Return whether the user clicks the button `yes`."""
    roles = QMessageBox.ButtonRole
    return ask_question(parent, question, {yes: roles.AcceptRole, no: roles.RejectRole}) == yes


def confirm_discard(parent: QWidget, question: str, save: Callable[[], bool]) -> bool:
    """Offer Save, Discard and Cancel. Return True after Discard, or after Save if `save` returns True."""
    roles = QMessageBox.ButtonRole
    answer = ask_question(
        parent,
        question,
        {"Save": roles.AcceptRole, "Discard": roles.DestructiveRole, "Cancel": roles.RejectRole},
    )
    return answer == "Discard" or (answer == "Save" and save())


def choose_save_path(parent: QWidget, title: str, suggested: str, name_filter: str) -> Path | None:
    """Return a path with the file extension of `suggested`, or None if cancelled.

    Raises InputError if appending the extension gives an existing file, which the dialog did not ask about.
    """
    name = QFileDialog.getSaveFileName(parent, title, suggested, name_filter)[0]
    if not name:
        return None
    suffix = Path(suggested).suffix.lower()
    path = Path(name if name.lower().endswith(suffix) else name + suffix)
    if path != Path(name) and path.exists():  # the dialog asked about another name
        raise InputError(f"{path} already exists. To replace it, choose it by its full name.")
    return path


def choose_format(parent: QWidget, suggested: Path | str, formats: Sequence[str]) -> tuple[Path, str] | None:
    """Return the path and the selected name filter, or None if cancelled.

    Each of `formats` is a name filter such as `A table (*.csv)`.
    """
    name, selected = QFileDialog.getSaveFileName(parent, "Export", str(suggested), ";;".join(formats))
    if not name:
        return None
    suffixes = {name_filter: name_filter.partition("*")[2].rstrip(")") for name_filter in formats}
    path = Path(name)
    if path.suffix.lower() not in suffixes.values():
        path = Path(name + suffixes[selected or formats[0]])
        if path.exists() and not confirm(parent, f"{path.name} already exists.", "Replace it"):
            return None
    return path, selected
