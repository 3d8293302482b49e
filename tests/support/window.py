"""Fixtures for tests of the window."""

from functools import partial

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QLineEdit, QMessageBox

WAIT_TIMEOUT_MS = 120_000


@pytest.fixture
def qtbot(qtbot):
    """pytest-qt's fixture, whose default timeout of 5 s is too short for a busy host."""
    qtbot.waitUntil = partial(qtbot.waitUntil, timeout=WAIT_TIMEOUT_MS)
    qtbot.waitExposed = partial(qtbot.waitExposed, timeout=WAIT_TIMEOUT_MS)
    return qtbot


@pytest.fixture
def open_window(qtbot):
    from powermemo_gui.ui.shell.main_window import MainWindow

    windows = []

    def create_window():
        window = MainWindow()
        windows.append(window)
        window.show()
        window.activateWindow()
        qtbot.waitExposed(window)
        return window

    yield create_window
    for window in windows:
        window.control.stop()
        qtbot.waitUntil(lambda window=window: not window.state.is_recording)
        window.tasks.close()
        window.hide()
        window.deleteLater()


@pytest.fixture
def window(open_window):
    return open_window()


@pytest.fixture
def wait_for_tasks(qtbot):
    return lambda window: qtbot.waitUntil(lambda: not window.tasks.is_busy)


@pytest.fixture
def queue_dialog_reply(qapp):
    """Queue the reply to the next modal dialog: a button's text, a path, a password or a number."""
    replies = []

    def reply_to_dialog():
        dialog = QApplication.activeModalWidget()
        if replies and isinstance(dialog, QMessageBox):
            text = replies.pop(0)
            next(button for button in dialog.buttons() if button.text() == text).click()
        elif replies and isinstance(dialog, QFileDialog):
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(replies.pop(0)))
            dialog.accept()
        elif replies and isinstance(dialog, QInputDialog):
            (dialog.setTextValue if isinstance(replies[0], str) else dialog.setDoubleValue)(replies.pop(0))
            dialog.accept()

    timer = QTimer(interval=20)
    timer.timeout.connect(reply_to_dialog)
    timer.start()
    yield replies.append
    timer.stop()
    assert not replies, "a reply was queued for a dialog that never opened"
