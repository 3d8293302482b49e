"""The Counters page, and importing counters, in the real window."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication

from powermemo_gui import open_run, run_experiment
from powermemo_gui.charts.counters import MEMORY_KIND, METRICS_KIND
from powermemo_gui.charts.scene import TextItem
from tests.support.command import powermemo
from tests.support.runs import format_power_csv


@pytest.fixture(scope="module")
def counter_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("counted") / "run.h5"
    target = {"counters": "cycles,instructions,bandwidth:armv8"}
    return run_experiment(path, fast=True, duration_s=4, sync=False, target=target)


@pytest.fixture
def page(window, counter_run, wait_for_tasks):
    window.pages.show_page(window.counters)
    window.state.set_run(counter_run)
    wait_for_tasks(window)
    return window.counters


def enter_text(qtbot, edit, text):
    edit.clear()
    qtbot.keyClicks(edit, text)
    qtbot.keyClick(edit, Qt.Key.Key_Return)


def test_each_tab_shows_its_run_table(window, page, counter_run, wait_for_tasks):
    for tab, view, name, options in (
        ("events", None, "events", {}),
        ("counts", "With children", "counts", {"group": "tree"}),
        ("counts", "By CPU", "cpus", {}),
        ("intervals", "CPU 1", "intervals", {"cpu": 1}),
        ("correlations", None, "correlations", {"cpu": 1}),
        ("bandwidth", None, "bandwidth", {}),
    ):
        page.select_tab(tab)
        wait_for_tasks(window)
        if view:
            index = page.panel.view.findText(view)
            page.panel.view.setCurrentIndex(index)
            page.panel.view.activated.emit(index)
            wait_for_tasks(window)
        assert page.panel.table.rows.table == counter_run.table(name, **options)
        assert not window.grab().isNull()


def test_range_formulas_and_budgets_apply_to_table_lanes_and_export(
    qtbot, window, page, counter_run, wait_for_tasks, queue_dialog_reply, tmp_path
):
    page.select_tab("intervals")
    panel = page.panel
    counter_options = {"formulas": "twice = 2 * ipc", "budgets": "encoder = 300 MB/s"}
    enter_text(qtbot, panel.options_bar.formulas, f"{counter_options['formulas']}; wrong = cylces")
    enter_text(qtbot, panel.options_bar.budgets, counter_options["budgets"])
    wait_for_tasks(window)
    assert "Did you mean cycles?" in panel.problem.message.text()
    view = panel.lanes.view
    qtbot.mousePress(view, Qt.MouseButton.LeftButton, pos=QPoint(400, 20))
    qtbot.mouseMove(view, QPoint(900, 20))
    qtbot.mouseRelease(view, Qt.MouseButton.LeftButton, pos=QPoint(900, 20))
    wait_for_tasks(window)
    start_s = float(panel.limits.start.text())
    end_s = float(panel.limits.end.text())
    table = counter_run.table("intervals", start_s, end_s, **counter_options)
    assert panel.table.rows.table == table and "encoder" in table.column("over_budget")
    lanes = {lane.title.split()[0]: lane for lane in view.lanes}
    row = list(table)[3]
    assert lanes["twice"].describe(row["start_s"] + 0.01, 0) == f"{row['twice']:.4g}"
    over = next(row for row in table if row["over_budget"])
    assert "over its budget" in lanes["encoder"].describe(over["end_s"] - 1e-4, 0)
    path = tmp_path / "intervals.csv"
    queue_dialog_reply(path)
    panel.export_button.click()
    wait_for_tasks(window)
    arguments = (
        "--from",
        start_s,
        "--to",
        end_s,
        "--formula",
        counter_options["formulas"],
        "--budget",
        counter_options["budgets"],
    )
    printed = powermemo(
        "report", counter_run.file.path, "--table", "intervals", "--format", "csv", *arguments, status=1
    )
    assert path.read_text() == printed.stdout
    window.open_run(counter_run.file.path)
    wait_for_tasks(window)
    kind_by_title = {lane.title: lane.kind for lane in window.results.timeline.view.lanes}
    assert (kind_by_title["twice"], kind_by_title["IPC"], kind_by_title["Bandwidth"]) == (
        METRICS_KIND,
        METRICS_KIND,
        MEMORY_KIND,
    )


def test_selected_row_sets_scatter_plot(window, page, wait_for_tasks):
    page.select_tab("correlations")
    wait_for_tasks(window)
    index = page.panel.table.rows.table.column("metric").index("ipc")
    page.panel.table.selectRow(index)
    texts = [item.text for item in page.panel.scatter.scene().items if isinstance(item, TextItem)]
    row = page.panel.table.rows.get_record(index)
    assert "IPC" in texts and f"Power: R² = {row['r2_power']:.3f}, {row['intervals']} intervals" in texts


def test_run_without_counters_shows_instructions(window, page, wait_for_tasks, demo_path):
    window.state.set_run(open_run(demo_path))
    wait_for_tasks(window)
    assert not page.panel.table.rows.rowCount() and "Target page" in page.panel.table.empty_text


def test_bandwidth_updates_during_recording(qtbot, window):
    form = window.measure.experiment.form
    live = window.counters.live
    form.show_experiment(
        form.build_experiment().changed(duration_s=600, target={"counters": "bandwidth:armv8"})
    )
    window.bar.start.click()
    qtbot.waitUntil(lambda: "camera" in [row["name"] for row in live.table.rows.table])
    assert live.badge.text() == "SIMULATED" and "It misses" in live.notes.text()
    assert "All CPUs" in [item.text for item in live.plot.scene().items if isinstance(item, TextItem)]


def test_import_dialog_accepts_counter_log(qtbot, window, tmp_path):
    log = tmp_path / "perf.csv"
    log.write_text("".join(f"{n:16.9f},{n}00,,cycles,1,100.00,,\n" for n in (1, 2)))
    power = tmp_path / "power.csv"
    power.write_text(format_power_csv([1, 3]))
    window.opener.import_files({"power": power, "counters": log})
    QApplication.activeModalWidget().import_button.click()
    qtbot.waitUntil(lambda: window.results.run is not None)
    table = window.results.run.table("intervals")
    assert (table.column("cycles"), table.column("energy_j")) == ([100, 200], [1, 3])
