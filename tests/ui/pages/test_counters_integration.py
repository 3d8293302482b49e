"""Counters across the product: the virtual bench's preset, exports, the terminal and the board's check."""

import re
import zipfile

import pytest

from powermemo_gui import export_run, import_run, run_experiment
from powermemo_gui.cli.terminal import StatusLine
from powermemo_gui.cli.watcher import TerminalObserver
from powermemo_gui.experiment.config.experiment import load_experiment
from powermemo_gui.experiment.job import Job
from powermemo_gui.importers.sniffing import detect_file_kind
from tests.support.command import csv_rows, powermemo
from tests.support.manual import BOARD, list_commands


@pytest.fixture(scope="module")
def counter_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("counted") / "run.h5"
    return run_experiment(path, fast=True, duration_s=4, sync=False, target={"counters": "basic,bandwidth"})


def test_exports_include_counter_tables_lanes_and_scatter_plots(counter_run, tmp_path):
    def export_file(name, table="processes", **options):
        export_run(counter_run, tmp_path / name, table, 1, 3, formulas="mine = 2 * ipc", **options)
        return tmp_path / name

    book = zipfile.ZipFile(export_file("all.xlsx", process="camera", budgets="1 kB/s")).read(
        "xl/workbook.xml"
    )
    sheets = set(re.findall(r'sheet name="(\w+)"', book.decode()))
    assert sheets >= {"events", "counts", "cpus", "intervals", "correlations", "bandwidth", "overruns"}
    for name, options in (("all", {}), ("one", {"cpu": 1})):
        best = next(iter(counter_run.table("correlations", 1, 3, **options)))
        title = f"Power: R² = {best['r2_power']:.3f}, {best['intervals']} intervals"
        assert title in export_file(f"{name}.svg", "correlations", **options).read_text()
        assert (
            title in export_file(f"{name}.html", "intervals" if options else "rails", **options).read_text()
        )
    assert ">mine<" in export_file("timeline.svg").read_text()


def test_terminal_shows_live_bandwidth(tmp_path):
    class RecordingStatusLine(StatusLine):
        def show_status(self, text, at_once=False):
            status_lines.append(text)

    status_lines = []
    experiment = load_experiment(None).changed(duration_s=2, target={"counters": "bandwidth"})
    Job(experiment, tmp_path / "run.h5", fast=True).run(TerminalObserver(RecordingStatusLine()))
    assert any(re.search(r"memory [\d.]+ MB/s, camera [\d.]+ MB/s", line) for line in status_lines)


@pytest.mark.usefixtures("local_target")
def test_bandwidth_check_builds_deploys_and_runs_streams(tmp_path):
    """Page faults stand in for lines: the streams cause none, so such a preset must fail."""
    arguments = "--preset", "read=page-faults", "--megabytes", "8", "--seconds", "0.1", "--format", "csv"
    (documented_command,) = (
        command for command in list_commands("counters.md") if command[:2] == ["bandwidth", "check"]
    )
    words = ["local" if word == BOARD else word for word in documented_command]
    rows = csv_rows(powermemo(*words, *arguments, status=1).stdout)
    assert [row["stream"] for row in rows[::2]] == ["stream-read", "stream-write", "stream-copy"]
    assert [row["verdict"] for row in rows[:2]] == ["too low", "not counted"]
    assert int(rows[0]["least_bytes"]) % (8 << 20) == 0 < int(rows[0]["least_bytes"])


def test_bandwidth_check_rejects_virtual_bench():
    assert "real board" in powermemo("bandwidth", "check", status=2).stderr


@pytest.mark.usefixtures("local_target")
def test_check_button_records_and_shows_preset_check(qtbot, window):
    form = window.measure.experiment.form
    page = window.counters
    form.show_experiment(form.build_experiment().changed(target={"host": "local"}))
    window.pages.show_page(page)
    page.select_tab("streams")
    page.panel.options_bar.preset.setEditText("read=page-faults")
    page.panel.options_bar.preset.lineEdit().editingFinished.emit()
    page.panel.check_button.click()
    qtbot.waitUntil(lambda: page.panel.table.rows.rowCount() == 6)
    assert page.isVisible() and page.panel.table.rows.get_record(0)["verdict"] == "too low"


def test_results_and_counters_pages_share_range_and_formulas(window, counter_run, wait_for_tasks):
    window.open_run(counter_run.file.path)
    wait_for_tasks(window)
    window.results.select_range(1, 2)
    window.pages.show_page(window.counters)
    wait_for_tasks(window)
    assert window.counters.panel.table.rows.table == counter_run.table("events", 1, 2)
    window.counters.panel.lanes.view.range_dragged.emit(2, 3)
    assert window.results.range_s == (2, 3)
    window.counters.panel.options_bar.formulas.setText("mine = ipc")
    window.counters.panel.options_bar.formulas.editingFinished.emit()
    wait_for_tasks(window)
    assert "mine" in [lane.title for lane in window.results.timeline.view.lanes]


def test_counter_log_is_detected_by_content(samples, tmp_path):
    log = samples / "counters/xu3-parsec-1800mhz.perf-stat-interval.tsv"
    assert (detect_file_kind(log), detect_file_kind(samples / "power/xu3-parsec-1800mhz.sensors.txt")) == (
        "counters",
        "power",
    )
    assert len(import_run(tmp_path / "run.h5", counters=str(log)).table("events")) == 7
