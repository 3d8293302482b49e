"""Creating the QApplication and starting the window."""

import gc
import signal
import sys
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from powermemo_gui.core.files import get_resource_path
from powermemo_gui.ui.services.tasks import format_task_error
from powermemo_gui.ui.shell.main_window import MainWindow
from powermemo_gui.ui.widgets.keyboard import MenuShortcutFilter, outline_focus

_GC_THRESHOLDS = 700, 10, 10


def create_application() -> QApplication:
    """Return the process's QApplication, with the style, focus handling and garbage collection set up."""
    app = QApplication.instance() or QApplication(sys.argv[:1])
    assert isinstance(app, QApplication)
    app.setApplicationName("PowerMemo")
    # The window releases the GIL at every NumPy call, and by default waits 5 ms to reacquire it.
    sys.setswitchinterval(0.0002)
    app.setStyle("Fusion")
    app.focusChanged.connect(outline_focus)
    app.focusChanged.connect(MenuShortcutFilter(app).install_on_focus)
    app.setWindowIcon(QIcon(str(get_resource_path("icons/powermemo.svg"))))
    # Collecting on a worker thread would free widgets there, which crashes Qt.
    gc.disable()
    gc_timer = QTimer(app, interval=1000)
    gc_timer.timeout.connect(_collect_garbage)
    gc_timer.start()
    return app


def _collect_garbage() -> None:
    """Collect the oldest generation that is over its threshold.

    pyqtgraph has such a timer too, but is slow to import.
    """
    if due_generations := [
        generation for generation, count in enumerate(gc.get_count()) if count > _GC_THRESHOLDS[generation]
    ]:
        gc.collect(due_generations[-1])


def launch(files: list[Path]) -> int:
    """Show the main window, open `files` in it, and return the event loop's exit status."""
    app = create_application()
    window = MainWindow()
    sys.excepthook = lambda _, error, __: window.banner.show_error(format_task_error(error))
    signal.signal(signal.SIGINT, lambda *_: window.close())
    window.show()
    if files:
        window.open_files(files)
    return app.exec()
