"""The Profiles page, with two programs that were recorded in a guest."""

import os
from contextlib import chdir
from pathlib import Path

from powermemo_gui import run_experiment
from tests.vm.photo_programs import PROGRAM_NAMES, boot_photo_guest, record_photo_programs


def show_functions(window, output_directory, wait_until):
    from PySide6.QtTest import QTest

    path = Path(os.environ["POWERMEMO_RUNS"], "stacks.h5")
    run_experiment(path, fast=True, target={"stacks_hz": 997}).close()
    window.open_run(path)
    for step in (
        lambda: window.results.tables.select_tab("functions"),
        lambda: window.results.select_range(3, 9),
        bool,
    ):
        wait_until(lambda: not window.tasks.is_busy)
        QTest.qWait(300)
        step()
    window.grab().save(str(output_directory / "functions.png"))


def take_screenshots(window, output_directory, wait_until):
    show_functions(window, output_directory, wait_until)
    temporary_directory = Path(os.environ["POWERMEMO_RUNS"], "photos")
    temporary_directory.mkdir(parents=True)
    with boot_photo_guest(temporary_directory) as guest:
        paths = [Path(path.name) for path in record_photo_programs(guest, temporary_directory)]
    with chdir(temporary_directory):
        show_runs(window, output_directory, wait_until, paths)


def show_runs(window, output_directory, wait_until, paths):
    from PySide6.QtTest import QTest

    def save_screenshot(name):
        wait_until(lambda: not window.tasks.is_busy)
        window.statusBar().clearMessage()
        QTest.qWait(300)
        window.grab().save(str(output_directory / name))

    window.pages.show_page(window.profiles)
    choices = window.profiles.content.options_bar
    choices.fields["processes"].setText(", ".join(PROGRAM_NAMES))
    choices.set_paths(*paths)
    save_screenshot("difference.png")
