"""Creating, editing and removing named ranges."""

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from powermemo_gui.analysis.run import Run
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.runfile.bookmarks import Bookmark
from powermemo_gui.ui.widgets.controls import Label
from powermemo_gui.ui.widgets.message_boxes import confirm


class RangeDialog(QDialog):
    """Stays open if saving fails, so that the typed note is not lost."""

    def __init__(self, parent: QWidget, run: Run, bookmark: Bookmark) -> None:
        super().__init__(parent)
        self._run = run
        self._bookmark = bookmark
        self.setWindowTitle("Named range")
        self.name = QLineEdit(bookmark.name, maxLength=100)
        self.note = QPlainTextEdit(bookmark.note, tabChangesFocus=True)
        self.problem = Label(role="bad", wrap=True)
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        form.addRow(
            Label(
                f"From {bookmark.start_s:.9g} s to {bookmark.end_s:.9g} s. It is saved in the run's file.",
                "muted",
            )
        )
        form.addRow("&Name", self.name)
        form.addRow("N&ote", self.note)
        form.addRow(self.problem)
        form.addRow(buttons)
        self.resize(460, 250)

    def accept(self) -> None:
        bookmark = self._bookmark
        try:
            self._run.name_range(
                self.name.text(), bookmark.start_s, bookmark.end_s, self.note.toPlainText(), bookmark.name
            )
        except (PowerMemoError, OSError) as error:
            self.problem.setText(format_error(error))
        else:
            super().accept()


class NamedRangeEditor(QObject):
    changed = Signal()
    failed = Signal(str)

    def __init__(self, page: QWidget) -> None:
        super().__init__(page)
        self._page = page

    def edit_range(self, run: Run, bookmark: Bookmark) -> None:
        dialog = RangeDialog(self._page, run, bookmark)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.accepted.connect(self.changed)
        dialog.open()

    def remove_range(self, run: Run | None, name: str | None) -> None:
        try:
            if run and name and confirm(self._page, f"Remove the range '{name}' and its note?", "Remove"):
                run.forget_range(name)
                self.changed.emit()
        except (PowerMemoError, OSError) as error:
            self.failed.emit(format_error(error))
