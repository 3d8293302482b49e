"""`make screenshots`: the real window on the virtual bench, a guest and a fake card, for the manual."""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from powermemo_gui.core.files import get_resource_path
from tests.fakes.ni import FakeNiCard
from tests.pictures import comparing, counters, fit, lab, model, profiles
from tests.support.benches import make_ni_bench, write_bench
from tests.support.display import virtual_display
from tests.support.two_clocks import TwoClockConfig, TwoClockRecording
from tests.vm.debian import fetch_kernel
from tests.vm.guest import boot_guest


def take_all_screenshots(output_directory, guest):
    from PySide6.QtTest import QTest

    from powermemo_gui.target.settings import TargetSettings
    from powermemo_gui.ui.app import create_application
    from powermemo_gui.ui.shell.main_window import MainWindow

    def wait_until(condition):
        while not condition():
            QTest.qWait(5)
            time.sleep(0.01)  # lets the worker threads run

    create_application()
    window = MainWindow()
    window.resize(1366, 768)
    window.set_theme("Dark")
    window.show()
    window.bar.start.click()
    wait_until(lambda: window.bar.clock.text().startswith("0:09"))
    window.grab().save(str(output_directory / "measure.png"))
    wait_until(lambda: window.results.tables.table.rows.rowCount() > 0)
    window.set_theme("Light")
    window.statusBar().clearMessage()
    wait_until(lambda: not window.tasks.is_busy)
    QTest.qWait(300)
    window.grab().save(str(output_directory / "results.png"))
    show_import(window, output_directory, wait_until)
    lab.take_screenshots(window, output_directory, wait_until, guest)
    show_scenarios(window, output_directory, wait_until)
    for module in (comparing, counters, fit, model, profiles):
        module.take_screenshots(window, output_directory, wait_until)
    form = window.measure.experiment.form
    form.target.show_settings(TargetSettings(**guest.settings()))
    window.test_connection()
    wait_until(lambda: window.target.checks)
    form.target.paths["identity"].set_path(None)
    QTest.qWait(500)
    window.grab().save(str(output_directory / "target.png"))
    show_bench(window, output_directory, wait_until)
    window.tasks.close()


def show_import(window, output_directory, wait_until):
    from powermemo_gui.ui.dialogs.alignment import AlignmentDialog
    from powermemo_gui.ui.dialogs.importing.dialog import ImportDialog

    log = TwoClockRecording(TwoClockConfig(length_s=5, slice_s=0.02, starts_s=-0.2, ends_s=0.3), 3)
    temporary_directory = Path(os.environ["POWERMEMO_RUNS"])
    amps = np.concatenate(list(log.samples_w())) / 5
    np.savetxt(
        temporary_directory / "made-up.csv",
        np.c_[np.arange(len(amps)) / 20, 1000 * amps],
        "%.2f",
        ",",
        header="Time (ms),Current",
    )
    (temporary_directory / "trace.txt").write_text(log.format_ftrace())
    with chdir(temporary_directory):
        window.open_files([Path("made-up.csv"), Path("trace.txt")])
        dialog = window.findChild(ImportDialog)
        wait_until(lambda: dialog.view.units)
        dialog.rails.rows[0].edits["voltage_v"].setText("5")
        dialog.view.units["Current"].setCurrentText("mA")
        wait_until(dialog.view.plot.isVisible)
        dialog.grab().save(str(output_directory / "import.png"))
        dialog.import_button.click()
        wait_until(lambda: window.results.run.details.name == "made-up" and not window.tasks.is_busy)
    window.results.edit_alignment()
    wait_until(lambda: window.findChild(AlignmentDialog))
    dialog = window.findChild(AlignmentDialog)
    dialog.grab().save(str(output_directory / "alignment.png"))
    dialog.reject()


def show_scenarios(window, output_directory, wait_until):
    panel = window.measure.experiment
    panel.load_example(get_resource_path("examples/mail-naive.toml"))
    window.pages.show_page(window.scenario)
    window.bar.start.click()
    wait_until(lambda: window.scenario.timeline.time_s > 50)
    window.grab().save(str(output_directory / "scenario.png"))
    window.state.session.stop_and_wait()
    wait_until(lambda: not window.tasks.is_busy)
    panel.load_example(get_resource_path("examples/iperf3-sweep.toml"))
    window.bar.start.click()
    wait_until(lambda: window.results.sweep.isVisible() and not window.tasks.is_busy)
    window.statusBar().clearMessage()
    window.grab().save(str(output_directory / "sweep.png"))
    panel.load_example(get_resource_path("examples/demo.toml"))


def show_bench(window, output_directory, wait_until):
    waveforms = {"ai0": [(0.05, 0.7), (0.12, 0.4), (0.08, 0.5), (0.3, 0.05), (0.05, 1.9)], "ai1": [(5, 1)]}
    os.environ.update(
        FakeNiCard(waveforms | {"ai2": [(0.3, 0.7), (2, 0.02)]}, 0.002, simulated=True).variables()
    )
    bench = make_ni_bench({"shunt_ohms": 0.2}) | {
        "attenuators": {"office": {"driver": "mini-circuits", "address": "usb"}},
        "supply": {"address": "COM3", "max_voltage_v": 5.5, "max_current_a": 2},
    }
    bench["rails"]["Wi-Fi"] = {
        "role": "wifi",
        "current": "ai2",
        "shunt_ohms": 0.1,
        "gain": 50,
        "voltage": 3.3,
    }
    window.measure.experiment.form.host.setText("root@board")
    window.open_files([write_bench(Path(os.environ["POWERMEMO_RUNS"]), bench)])
    window.bench.editor.select_part(("rails", "CPU"))
    window.bench.monitor.preview_button.click()
    until_s = time.monotonic() + 11
    wait_until(lambda: time.monotonic() > until_s)
    window.grab().save(str(output_directory / "bench.png"))
    window.bench.monitor.stop_preview()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory, virtual_display() as variables:
        os.environ.update(variables, POWERMEMO_RUNS=temporary_directory, XDG_CONFIG_HOME=temporary_directory)
        with boot_guest(fetch_kernel("6.12"), Path(temporary_directory)) as guest:
            take_all_screenshots(Path(sys.argv[1]).absolute(), guest)
