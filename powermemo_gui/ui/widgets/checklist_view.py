"""A checklist, or a line of text in its place."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout

from powermemo_gui.core.table import Table
from powermemo_gui.target.checklist import FAILED, MISSING, OK, WARNING
from powermemo_gui.ui.widgets.controls import Label
from powermemo_gui.ui.widgets.layout import ScrollArea, wrap_layout

_STATUS_STYLES = {
    OK: ("✓ OK", "good"),
    MISSING: ("! Missing", "caution"),
    WARNING: ("! Warning", "caution"),
    FAILED: ("✗ Failed", "bad"),
}


class ChecklistView(ScrollArea):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.checks: Table | None = None
        self.show_text(text)

    def show_checks(self, checks: Table) -> None:
        self.checks = checks
        grid = QGridLayout()
        grid.setSpacing(14)
        for index, check in enumerate(checks):
            cells = (
                Label(*_STATUS_STYLES[check["status"]]),
                Label(check["check"], "heading"),
                Label(check["detail"], wrap=True),
            )
            for column_index, cell in enumerate(cells):
                cell.setAlignment(Qt.AlignmentFlag.AlignTop)
                grid.addWidget(cell, index, column_index)
        grid.setColumnStretch(2, 1)
        grid.setRowStretch(len(checks), 1)
        self.setWidget(wrap_layout(grid))

    def show_text(self, text: str, role: str = "muted") -> None:
        self.checks = None
        label = Label(text, role, wrap=True)
        self.setWidget(label)
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
