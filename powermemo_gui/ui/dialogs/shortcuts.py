"""Help > Shortcuts."""

from collections.abc import Iterable, Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QWidget,
)

from powermemo_gui.ui.widgets.controls import Label
from powermemo_gui.ui.widgets.layout import STRETCH, create_column, create_row

_VIEW_SHORTCUTS = {
    "Everywhere": {
        "Tab, Shift+Tab": "The next or previous field",
        "Alt+letter": "The menu or field with it underlined",
    },
    "In a table": {"Ctrl+C": "Copy the selected rows", "Enter": "Open the run"},
    "On the timeline": {
        "+ and -, or W and S": "Zoom",
        "Left and Right, or A and D": "Pan",
        "Up and Down": "Scroll the lanes",
        "Home": "Everything",
        "Esc": "Clear highlight",
    },
    "On a flame graph": {"Arrows": "To a caller, callee or neighbour", "Esc": "Everything"},
    "On the Scenario page": {
        "Ctrl+Space": "Complete the word",
        "Ctrl+Z, Ctrl+Y": "Undo, redo",
        "Arrows, Delete": "Move or remove the selection",
        "+ and -": "Zoom the plan",
    },
}


class ShortcutsDialog(QDialog):
    """Lists the shortcuts of `menus`, which maps a menu's title to its actions, and those of the views."""

    def __init__(self, parent: QWidget, menus: Mapping[str, Sequence[QAction]]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu_sections = [
            (
                title,
                {
                    action.shortcut().toString(): action.iconText()
                    for action in actions
                    if action.shortcut().count()
                },
            )
            for title, actions in menus.items()
        ]
        close = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        close.rejected.connect(self.reject)
        lists = (
            create_column(_build_section_form(sections), STRETCH)
            for sections in (menu_sections[:2], menu_sections[2:], _VIEW_SHORTCUTS.items())
        )
        layout = create_column(create_row(*lists, spacing=36), close)
        self.setLayout(layout)
        layout.setContentsMargins(16, 8, 16, 12)


def _build_section_form(sections: Iterable[tuple[str, dict[str, str]]]) -> QFormLayout:
    form = QFormLayout(verticalSpacing=3, horizontalSpacing=14)
    for title, keys in sections:
        heading = Label(title, "heading")
        form.addRow(heading)
        heading.setContentsMargins(0, 8, 0, 0)
        for key, description in keys.items():
            form.addRow(Label(key, "muted"), Label(description))
    return form
