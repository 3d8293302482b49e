"""The Counters page on the virtual bench, for the manual."""

import os
from pathlib import Path

from powermemo_gui import run_experiment

TARGET = {
    "counters": "cycles,instructions,branches,branch-misses,bandwidth:armv8",
    "interval": "50M instructions",
}


def take_screenshots(window, output_directory, wait_until):
    from PySide6.QtTest import QTest

    def wait_for_tasks():
        wait_until(lambda: not window.tasks.is_busy)

    path = Path(os.environ["POWERMEMO_RUNS"], "demo.h5")
    run_experiment(path, fast=True, target=TARGET).close()
    window.open_run(path)
    wait_for_tasks()
    window.statusBar().clearMessage()
    page = window.counters
    window.pages.show_page(page)
    options_bar = page.panel.options_bar
    options_bar.formulas.setText("nj = 1e9 * energy_j / instructions")
    options_bar.budgets.setText("encoder = 1.2 GB/s")
    options_bar.budgets.editingFinished.emit()
    for tab in ("correlations", "bandwidth"):
        page.select_tab(tab)
        wait_for_tasks()
        QTest.qWait(300)
        window.grab().save(str(output_directory / f"counters-{tab}.png"))
    for edit in (options_bar.formulas, options_bar.budgets):
        edit.clear()
    options_bar.budgets.editingFinished.emit()
    wait_for_tasks()
