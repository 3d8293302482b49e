import shutil
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QLabel

from powermemo_gui import open_run, run_experiment
from powermemo_gui.analysis.tables import registry
from powermemo_gui.ui.dialogs.importing.dialog import ImportDialog
from powermemo_gui.ui.widgets.table_model import TableModel
from tests.support.runs import import_design_example

LEFT = Qt.MouseButton.LeftButton


def get_column_texts(view, title):
    model = view.model()
    index = [column.title for column in model.columns].index(title)
    return [model.index(row, index).data() for row in range(model.rowCount())]


def drop_files(window, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    window.dropEvent(
        QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier)
    )


def test_dropped_files_import_after_alignment_is_selected(qtbot, window, tmp_path):
    import_design_example(tmp_path)
    drop_files(window, tmp_path / "activity.txt", tmp_path / "power.txt")
    dialog = window.findChild(ImportDialog)
    qtbot.mouseClick(dialog.import_button, LEFT)
    qtbot.waitUntil(dialog.problem.isVisible)
    assert "“One clock”" in dialog.problem.message.text() and "--" not in dialog.problem.message.text()
    dialog.one_clock.click()
    qtbot.mouseClick(dialog.import_button, LEFT)
    qtbot.waitUntil(lambda: window.results.tables.table.rows.rowCount() > 0, timeout=30_000)
    assert get_column_texts(window.results.tables.table, "Total energy") == [
        "6.750 J",
        "1.250 J",
        "1.500 J",
        "500.0 mJ",
    ]
    assert get_column_texts(window.results.tables.table, "Share") == ["67.5 %", "12.5 %", "15.0 %", "5.0 %"]
    assert window.results.heading.badge.text() == "MEASURED"


def test_import_dialog_asks_for_missing_units_and_restores_them(qtbot, window, tmp_path):
    (tmp_path / "log.csv").write_text("time,current\n0,100\n500,300\n")
    drop_files(window, tmp_path / "log.csv")
    dialog = window.findChild(ImportDialog)
    qtbot.waitUntil(lambda: list(dialog.view.units) == ["time", "current"])
    dialog.view.units["time"].setCurrentText("ms")
    dialog.view.units["current"].setCurrentText("mA")
    dialog.rails.rows[0].edits["voltage_v"].setText("5")
    qtbot.mouseClick(dialog.import_button, LEFT)
    qtbot.waitUntil(lambda: window.results.tables.table.rows.rowCount() > 0, timeout=30_000)
    assert get_column_texts(window.results.tables.table, "Energy") == ["1.000 J"]

    (tmp_path / "next.csv").write_text("time,current\n0,200\n500,600\n")
    qtbot.waitUntil(lambda: not window.findChild(ImportDialog))
    drop_files(window, tmp_path / "next.csv")
    dialog = window.findChild(ImportDialog)
    qtbot.waitUntil(dialog.view.plot.isVisible)
    assert "last file" in dialog.restored_notice.text() and dialog.build_request().units == {
        "time": "ms",
        "current": "mA",
    }
    assert "The first 2 rows: mean 2.000 W" in [
        getattr(item, "text", "") for item in dialog.view.plot.scene().items
    ]
    dialog.reject()


def test_table_sorts_by_value_and_filters(qtbot, qtmodeltester, window, wait_for_tasks, demo_path):
    window.open_files([demo_path])
    wait_for_tasks(window)
    view = window.results.tables.table
    table = open_run(demo_path).processes()
    view.sortByColumn(
        [column.title for column in view.rows.columns].index("CPU time"), Qt.SortOrder.AscendingOrder
    )
    timed = sorted((row for row in table if row["pid"]), key=lambda row: row["cpu_time_s"])
    assert get_column_texts(view, "Name") == [*(row["name"] for row in timed), "[idle]", "[unattributed]"]
    qtbot.keyClicks(window.results.tables.filter, "CAM")
    assert get_column_texts(view, "Name") == ["camera"]
    model = TableModel()
    model.set_table(table)
    qtmodeltester.check(model)


def test_past_runs_are_listed_and_opened(qtbot, window, wait_for_tasks, demo_path, tmp_path):
    (tmp_path / "runs").mkdir()
    shutil.copy(demo_path, tmp_path / "runs")
    (tmp_path / "runs" / "junk.h5").write_text("junk")
    window.pages.show_page(window.runs)
    wait_for_tasks(window)
    assert get_column_texts(window.runs.table, "Status") == ["complete", "unreadable"]
    assert get_column_texts(window.runs.table, "Source") == ["simulated", ""]
    window.runs.table.selectRow(0)
    qtbot.keyClick(window.runs.table, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: window.results.tables.table.rows.rowCount() > 0, timeout=30_000)
    assert window.preferences.list_recent() == [tmp_path / "runs" / "demo.h5"]
    window.open_files([tmp_path / "runs" / "junk.h5"])
    wait_for_tasks(window)
    assert "not a run file" in window.banner.message.text()


def test_window_minimum_size_fits_1280_by_680(window, wait_for_tasks, demo_path):
    window.open_files([demo_path])
    wait_for_tasks(window)
    assert window.minimumSizeHint().width() <= 1280 and window.minimumSizeHint().height() <= 680


def test_function_profile_follows_range(window, wait_for_tasks, tmp_path):
    run = run_experiment(tmp_path / "run.h5", fast=True, duration_s=3, target={"stacks_hz": 997})
    window.open_files([run.file.path])
    wait_for_tasks(window)
    window.results.tables.select_tab("functions")
    window.results.select_range(1.5, 2.5)
    wait_for_tasks(window)
    threads_j = sum(row["cpu_energy_j"] for row in run.threads(1.5, 2.5) if row["tid"])
    assert window.results.tables.functions.tree.total[0] == pytest.approx(threads_j)


def test_results_show_fit_quality(window, wait_for_tasks, demo_path):
    window.open_files([demo_path])
    wait_for_tasks(window)
    results = window.results
    labels = " ".join(label.text() + label.toolTip() for label in results.heading.findChildren(QLabel))
    assert "model explains 99.9% on held-out time" in labels
    lanes = {lane.title: lane for lane in results.timeline.view.lanes}
    lanes["Model"].curves.prepare(results.timeline.view.view, lambda *_: None)
    measured_w, modelled_w = lanes["Model"].curves.get_means_w(np.linspace(2, 9, 50))
    assert measured_w.mean() == pytest.approx(
        results.run.rails(2, 9, "CPU").column("mean_power_w")[0], rel=1e-3
    )
    assert modelled_w == pytest.approx(measured_w, rel=0.01)
    assert "measured less modelled" in lanes["Residual"].describe(3, 3.1)
    results.tables.select_tab("fit")
    wait_for_tasks(window)
    assert results.tables.table.rows.table.column("filter_time_constant_s") == [pytest.approx(3e-4, rel=0.05)]


def test_registered_table_gets_a_tab(window, wait_for_tasks, demo_path, monkeypatch):
    definition = replace(registry.find_definition("histogram"), name="added", title="Added table")
    definitions = (*registry.load_definitions(), definition)
    monkeypatch.setattr(registry, "load_definitions", lambda: definitions)
    window.open_files([demo_path])
    wait_for_tasks(window)
    tables = window.results.tables
    tables.select_tab("added")
    wait_for_tasks(window)
    assert tables.tabs.tabText(tables.tabs.currentIndex()) == "Added table"
    assert tables.table.rows.table.name == "added"
    assert tables.table.rows.rowCount() > 0


def test_failed_run_opens_on_output_tab(qtbot, window, wait_for_tasks):
    form = window.state.experiment_form
    form.script.setPlainText("echo last words; sleep 0.2; exit 3")
    form.duration.clear()
    window.bar.start.click()
    qtbot.waitUntil(lambda: window.state.run is not None)
    wait_for_tasks(window)
    assert window.results.tables.tab == "output"
