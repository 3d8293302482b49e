"""Commands that several pages implement under one menu item and shortcut."""

from collections.abc import Callable
from enum import Enum

from PySide6.QtWidgets import QToolButton


class Command(Enum):
    EXPORT = "&Export…", "Ctrl+E"
    COPY = "&Copy", "Ctrl+Shift+C"
    WHOLE_RUN = "&Whole run", "Ctrl+0"

    def __init__(self, menu_text: str, shortcut: str) -> None:
        self.menu_text = menu_text
        self.shortcut = shortcut
        self.label = menu_text.replace("&", "")


class CommandButton(QToolButton):
    """The command's QAction clicks this button while it is visible and enabled."""

    def __init__(self, command: Command, clicked: Callable[[], object], tip: str = "") -> None:
        super().__init__()
        self.command = command
        self.setObjectName("tool")
        self.setText(command.label)
        self.setToolTip(f"{tip} ({command.shortcut})" if tip else command.shortcut)
        self.clicked.connect(lambda: clicked())
