"""Asking where to export a profile."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from powermemo_gui.ui.widgets.message_boxes import choose_format

_FORMATS = {
    ".html": "A report with the flame graph",
    ".svg": "The flame graph",
    ".csv": "The table",
    ".json": "The table",
    ".folded": "Folded stacks",
}


def choose_export_path(parent: QWidget, suggested: str, suffixes: Sequence[str]) -> Path | None:
    selection = choose_format(parent, suggested, [f"{_FORMATS[suffix]} (*{suffix})" for suffix in suffixes])
    return selection[0] if selection else None
