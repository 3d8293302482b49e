"""The model over the measured power, on the public BattOr recording."""

import os
from pathlib import Path

from powermemo_gui import import_run
from tests.conftest import SAMPLES
from tests.support.battor import POWER_NAME, TRACE_NAME


def take_screenshots(window, output_directory, wait_until):
    from PySide6.QtTest import QTest

    path = Path(os.environ["POWERMEMO_RUNS"], "battor.h5")
    import_run(path, power=SAMPLES / POWER_NAME, activity=SAMPLES / TRACE_NAME).close()
    window.open_files([path])
    wait_until(lambda: window.results.run.file.path == path and not window.tasks.is_busy)
    window.results.timeline.view.set_view_range(8.9, 11.7)
    QTest.qWait(300)
    wait_until(lambda: not window.tasks.is_busy)
    window.statusBar().clearMessage()
    window.grab().save(str(output_directory / "fit.png"))
