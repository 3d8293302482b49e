"""The Help menu's commands."""

import logging

from PySide6.QtWidgets import QMessageBox, QWidget

from powermemo_gui.core import VERSION
from powermemo_gui.core.errors import PowerMemoError, format_error
from powermemo_gui.ui.shell.state import ApplicationState
from powermemo_gui.ui.widgets.message_boxes import choose_save_path

logger = logging.getLogger(__name__)


def show_about(parent: QWidget) -> None:
    text = f"PowerMemo {VERSION}\nFind out which process and code block spent each joule."
    QMessageBox.about(parent, "About PowerMemo", text)


def save_diagnostics(parent: QWidget, state: ApplicationState) -> None:
    """Ask for a path, and write the versions, the experiment's bench and the recent logs to it."""
    from powermemo_gui.experiment.bench_tools.diagnostics import write_diagnostics

    try:
        path = choose_save_path(parent, "Save diagnostics", "powermemo-diagnostics.txt", "Text files (*.txt)")
    except PowerMemoError as error:
        state.error_message.emit(format_error(error))
        return
    if not path:
        return
    try:
        bench = state.load_bench()
    except (PowerMemoError, OSError) as error:  # the versions and the logs are still useful
        logger.warning("The diagnostics omit the bench, which failed to load with %s", type(error).__name__)
        bench = None
    state.tasks.start(
        ("diagnostics", path),
        "Saving diagnostics",
        lambda _: write_diagnostics(path, bench),
        lambda _: state.status_message.emit(f"Saved {path}."),
    )
