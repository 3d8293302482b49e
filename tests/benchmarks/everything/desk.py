"""The real window, worked as its user would. Only the dialog that asks for a file's name is left out."""

import time
from pathlib import Path
from unittest.mock import patch

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QFileDialog

from powermemo_gui.analysis.activity.task_filter import TaskFilter
from powermemo_gui.experiment.config.experiment import load_experiment
from powermemo_gui.experiment.job import Job
from powermemo_gui.ui.app import create_application
from powermemo_gui.ui.dialogs.alignment import AlignmentDialog
from powermemo_gui.ui.dialogs.importing.dialog import ImportDialog
from powermemo_gui.ui.dialogs.lab import LabDialog
from powermemo_gui.ui.services.tasks import TaskRunner
from powermemo_gui.ui.shell.main_window import MainWindow
from powermemo_gui.ui.widgets.controls import Banner
from tests.pictures.model import show_model_wizard


class WindowDriver:
    def __init__(self, opened):
        self.app, self.window, self.opened = create_application(), MainWindow(), opened
        self.window.resize(1366, 768)
        self.window.show()
        self.open(*opened.split())

    def close(self):
        self.window.tasks.close()
        self.window.deleteLater()
        self.app.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def settle(self, done=lambda: True):
        """Until no work is left, and the result is painted."""
        until_s = time.monotonic() + 120
        while True:
            self.app.processEvents()
            if done() and not any(runner.is_busy for runner in self.window.findChildren(TaskRunner)):
                break
            assert time.monotonic() < until_s, "the window never finished"
            time.sleep(0.004)
        self.app.processEvents()
        shown = [banner for banner in self.window.findChildren(Banner) if banner.isVisible()]
        assert not (
            errors := [banner.message.text() for banner in shown if banner.property("role") == "error"]
        ), errors

    def open(self, *names):
        self.window.open_files([Path(name).absolute() for name in names])
        self.settle()

    def record(self, name):
        """START, but on the simulated clock, which the window does not offer."""
        job = Job(load_experiment(Path(name)), Path("out.h5").absolute(), fast=True)
        self.window.state.session.start(job)
        self.settle(lambda: self.window.results.run)

    def zoom(self):
        """Ten frames, each of half as long."""
        view = self.window.results.timeline.view
        start_s, end_s = view.extent_s
        for level in range(10, 0, -1):
            view.set_view_range(end_s - (end_s - start_s) / 2 ** (level - 1), end_s)
            self.app.processEvents()

    def show_table(self, page, name):
        if page == "counters":
            self.window.counters.select_tab(name)
            self.window.pages.show_page(self.window.counters)
        else:
            self.window.focus_filter()
            self.window.results.tables.select_tab(name)

    def inspect(self, **choice):
        self.window.results.set_task_filter(TaskFilter(**choice))
        self.settle(self.window.results.tables.inspector.isVisible)
        self.window.results.set_task_filter(TaskFilter())

    def export(self, name, samples):
        self.show_table("results", "processes")
        with patch.object(QFileDialog, "getSaveFileName", lambda *_: (name, "The samples (*.csv)" * samples)):
            self.window.results.export_results()
        self.settle(Path(name).exists)

    def import_files(self, *names):
        self.open(*names)
        self.window.findChild(ImportDialog).import_button.click()
        self.settle(lambda: self.window.results.run)

    def align(self):
        self.window.results.edit_alignment()
        self.settle()
        self.window.findChild(AlignmentDialog).auto_align_button.click()

    def submit(self):
        (dialog := LabDialog(self.window, self.window.state)).show_experiment()
        self.settle(dialog.submit_button.isEnabled)
        dialog.submit_button.click()
        self.settle(lambda: self.window.results.run)

    def fit(self, name):
        (steps := show_model_wizard(self.window)).table.open(Path(name))
        for _ in range(3):
            self.settle()
            steps.next_button.click()
        self.settle(lambda: steps.fitted)
