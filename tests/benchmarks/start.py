"""Starting. A cold start has no compiled Python or numba code yet; the disk's cache is left as it is."""

import os
import subprocess
import sys
import tempfile

from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.support.command import powermemo
from tests.support.display import virtual_display

# The real entry point, ended as soon as the window has been painted.
WINDOW = """
import os
from powermemo_gui.cli.main import main
from powermemo_gui.ui.shell.main_window import MainWindow
from PySide6.QtCore import QTimer
MainWindow.paintEvent = lambda *_: QTimer.singleShot(0, lambda: os._exit(0))
main()
"""


def time_cold_start(folder):
    fresh = tempfile.mkdtemp(dir=folder)
    return os.environ | {"PYTHONPYCACHEPREFIX": fresh, "NUMBA_CACHE_DIR": fresh}


def main(folder):
    def window(environment):
        subprocess.run([sys.executable, "-c", WINDOW], env=environment | variables, check=True)

    with virtual_display() as variables:
        print_verdict("window up", time_calls(window, dict(os.environ)).median_s, 2, " s", at_most=True)
        print_result(
            "window up, cold", time_calls(lambda: window(time_cold_start(folder)), repeats=3, warm=False)
        )
    print_verdict("--help", time_calls(powermemo, "--help").median_s, 0.3, " s", at_most=True)
    print_result(
        "--help, cold",
        time_calls(lambda: powermemo("--help", env=time_cold_start(folder)), repeats=3, warm=False),
    )
    print_result("run --fast, the 10 s demo", time_calls(powermemo, "run", "--fast", repeats=3))
    print_result(
        "run --fast, cold",
        time_calls(lambda: powermemo("run", "--fast", env=time_cold_start(folder)), repeats=3, warm=False),
    )
