"""Background tasks in the main window."""

import time

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

LEFT = Qt.MouseButton.LeftButton


def test_slow_task_shows_progress_and_is_cancellable(qtbot, window, wait_for_tasks):
    def run_forever(progress):
        while True:
            progress("Working", 0.5)
            time.sleep(0.01)

    window.tasks.start("endless", "Working", run_forever, pytest.fail)
    cancel = window.statusBar().findChild(QPushButton)
    qtbot.waitUntil(cancel.isVisible)
    qtbot.mouseClick(cancel, LEFT)
    wait_for_tasks(window)
    assert window.banner.message.text() == "Cancelled."
