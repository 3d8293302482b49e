"""The file dialog for exports from a run."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from powermemo_gui.ui.widgets.message_boxes import choose_format

_SAMPLES = "The samples (*.csv)"
_FORMATS = (
    "A workbook: this table and the main ones (*.xlsx)",
    "A report with plots (*.html)",
    "This table (*.csv)",
    "This table (*.json)",
    _SAMPLES,
    "The plot (*.png)",
    "The plot (*.svg)",
    "A trace for Perfetto (*.pftrace)",
)


def choose_export(parent: QWidget, suggested: Path) -> tuple[Path, bool] | None:
    """Return the selected path and whether the raw samples are exported, or None if cancelled."""
    selection = choose_format(parent, suggested, _FORMATS)
    return selection and (selection[0], selection[1] == _SAMPLES)
