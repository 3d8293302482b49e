"""A list of names with a check box each."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
)

from powermemo_gui.ui.widgets.controls import Label


class CheckList(QListWidget):
    """A list of names with check boxes. The parent adds `count_label` to its own layout."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setAccessibleName(title)
        self.count_label = Label(role="muted")  # for its owner to place
        self.itemChanged.connect(
            lambda: self.count_label.setText(f"{len(self.get_checked())} of {self.count()} ticked")
        )

    def set_choices(self, names: list[str], checked_names: list[str]) -> None:
        self.clear()
        for name in names:
            self.addItem(QListWidgetItem(name))
        self.set_checked(checked_names)

    def set_checked(self, names: list[str]) -> None:
        checked_names = set(names)
        with QSignalBlocker(self):
            for item in map(self.item, range(self.count())):
                item.setCheckState(
                    Qt.CheckState.Checked if item.text() in checked_names else Qt.CheckState.Unchecked
                )
        if self.count():
            self.itemChanged.emit(self.item(0))

    def get_checked(self) -> list[str]:
        items = map(self.item, range(self.count()))
        return [item.text() for item in items if item.checkState() == Qt.CheckState.Checked]
