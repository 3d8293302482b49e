import os

import pytest
from PySide6.QtCore import QPoint, Qt

from powermemo_gui.analysis.campaign.status import CampaignStatus
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.config.variants import Variant
from powermemo_gui.experiment.library import get_runs_directory
from powermemo_gui.ui.dialogs.variants import VariantsDialog
from tests.support.campaigns import (
    import_csv_run,
    run_virtual_campaign,
    write_low_rate_bench,
    write_runs_with_energies,
)
from tests.support.command import powermemo
from tests.support.runs import format_power_csv

LEFT = Qt.MouseButton.LeftButton


def set_up_experiment(window, tmp_path, **fields):
    form = window.measure.experiment.form
    form.show_experiment(Experiment(bench=write_low_rate_bench(tmp_path), sync=False, **fields))
    return form


def wait_for_comparison(qtbot, window):
    qtbot.waitUntil(lambda: bool(window.compare.comparison) and not window.tasks.is_busy)
    return window.compare.comparison


def wait_until_idle(qtbot, window):
    qtbot.waitUntil(lambda: not (window.state.is_recording or window.tasks.is_busy))


def test_variant_comparison_export_matches_command_line(
    qtbot, window, queue_dialog_reply, wait_for_tasks, tmp_path
):
    form = set_up_experiment(window, tmp_path, script="compress {{S}}", duration_s=0.5)
    qtbot.keyClicks(form.repeat, "2")
    qtbot.mouseClick(form.edit_variants, LEFT)
    dialog = window.findChild(VariantsDialog)
    qtbot.keyClicks(dialog.sweep, "S=0.1,0.4")
    qtbot.mouseClick(dialog.sweep_button, LEFT)
    assert dialog.lines["variables"].text() == "S=0.1"
    dialog.buttons.accepted.emit()
    result_texts = []
    window.state.session.event_received.connect(
        lambda _: result_texts.append(window.measure.campaign.results.text())
    )
    qtbot.mouseClick(window.bar.start, LEFT)
    wait_for_comparison(qtbot, window)
    assert any("J" in text and "S=0.4: no run yet" in text for text in result_texts)
    page = window.compare
    assert (page.isVisible(), page.verdict.text()[:6], page.badge.text()) == (True, "Higher", "SIMULATED")

    page.select_tab("blocks")
    page.scope.quantity.setCurrentText("Mean power")
    queue_dialog_reply(tmp_path / "table.csv")
    qtbot.mouseClick(page.export_button, LEFT)
    wait_for_tasks(window)
    options = "--table", "blocks", "--quantity", "power", "--format", "csv"
    reported = powermemo("compare", window.measure.campaign.status.directory, *options).stdout
    assert (tmp_path / "table.csv").read_text() == reported
    assert page.table.rows.table.column("name") == ["[total]", "deflate"]
    qtbot.mouseClick(page.swap, LEFT)
    wait_for_tasks(window)
    assert page.verdict.text().startswith("Lower")


def test_stopped_campaign_resumes_in_new_window_and_adds_runs(
    qtbot, open_window, queue_dialog_reply, tmp_path
):
    window = open_window()
    set_up_experiment(window, tmp_path, script="camera 0.2", repeat=2, cool_down_s=600)
    qtbot.mouseClick(window.bar.start, LEFT)
    qtbot.waitUntil(lambda: window.bar.phase.text() == "Cooling down")
    qtbot.mouseClick(window.bar.start, LEFT)
    wait_until_idle(qtbot, window)
    assert window.measure.campaign.runs.rows.table.column("status") == ["complete", "waiting"]

    window = open_window()
    window.pages.show_page(window.runs)
    qtbot.waitUntil(lambda: window.runs.table.rows.rowCount() == 1)
    window.runs.table.activated.emit(window.runs.table.rows.index(0, 0))
    panel = window.measure.campaign
    qtbot.waitUntil(panel.isVisible)
    qtbot.mouseClick(panel.resume_button, LEFT)
    wait_until_idle(qtbot, window)
    assert (panel.progress.text(), panel.resume_button.isEnabled()) == ("2 of 2 runs", False)
    queue_dialog_reply(1)
    qtbot.mouseClick(panel.add_runs_button, LEFT)
    wait_until_idle(qtbot, window)
    assert CampaignStatus.read(panel.status.directory).describe_progress() == "3 of 3 runs"


def test_campaign_is_resumable_after_recorder_is_killed(qtbot, window, tmp_path):
    set_up_experiment(window, tmp_path, script="camera", duration_s=600, repeat=2)
    qtbot.mouseClick(window.bar.start, LEFT)
    qtbot.waitUntil(lambda: window.bar.phase.text() == "Recording")
    os.kill(window.state.session.recorder.process.pid, 9)
    wait_until_idle(qtbot, window)
    panel = window.measure.campaign
    assert (panel.runs.rows.table.column("status"), panel.resume_button.isEnabled()) == (
        ["interrupted", "waiting"],
        True,
    )


def test_campaign_with_failed_runs_compares_remaining_variants(qtbot, window, wait_for_tasks, tmp_path):
    scripts = {"a": "compress 0.1", "b": "compress 0.2", "c": "compress 0.3", "bad": "exit 3"}
    variants = {name: {"script": script} for name, script in scripts.items()}
    window.open_files([run_virtual_campaign(tmp_path, variants=variants, repeat=2, duration_s=0.4).directory])
    assert wait_for_comparison(qtbot, window).family == 2
    assert "Left out: bad, run 2" in window.measure.campaign.problem.text()
    page = window.compare
    page.select_tab("variants")
    assert page.table.rows.table.column("name") == ["b", "c"]
    page.table.activated.emit(page.table.rows.index(1, 0))
    wait_for_tasks(window)
    assert page.comparison.title == "a (2 runs) → c (2 runs)"


def test_dragged_interval_limits_comparison_of_two_runs(qtbot, window, wait_for_tasks):
    get_runs_directory().mkdir()
    for name, watts in (("a", [1, 1, 1, 1]), ("b", [1, 1, 3, 3, 3, 3, 3, 3])):
        import_csv_run(get_runs_directory() / f"{name}.h5", format_power_csv(watts))
    window.pages.show_page(window.runs)
    qtbot.waitUntil(lambda: window.runs.table.rows.rowCount() == 2)
    window.runs.table.selectAll()
    qtbot.mouseClick(window.runs.compare_button, LEFT)
    assert wait_for_comparison(qtbot, window).total().difference == pytest.approx(16)
    page = window.compare
    assert "unequal" in page.warnings.text()
    qtbot.mousePress(page.plot, LEFT, pos=QPoint(1, 80))
    qtbot.mouseRelease(page.plot, LEFT, pos=QPoint(140, 80))
    wait_for_tasks(window)
    assert 0 < float(page.scope.length.text()) < 2
    assert page.comparison.total().difference == pytest.approx(0)
    assert not page.warnings.isVisible()
    qtbot.keyClicks(page.scope.skip, "x\r")
    assert (page.comparison, page.table.rows.rowCount()) == (None, 0)
    assert "not a number" in page.warnings.text()


def test_groups_are_selected_by_directory(qtbot, window, queue_dialog_reply, tmp_path):
    window.pages.show_page(window.compare)
    for side, energies_j in ((window.compare.before, [10, 11, 12]), (window.compare.after, [11, 12, 13])):
        queue_dialog_reply(write_runs_with_energies(tmp_path / str(energies_j[0]), energies_j)[0].parent)
        qtbot.mouseClick(side.directory_button, LEFT)
    assert wait_for_comparison(qtbot, window).total().runs == (3, 3)
    assert window.compare.verdict.text().startswith("Cannot tell; about")


def test_variants_dialog_rejects_duplicate_name_and_keeps_unedited_fields(qtbot, window, tmp_path):
    variants = {"idle": Variant(script=""), "b": Variant(variables={"N": 2, "M": "a b"}, frequency_mhz=998.4)}
    form = set_up_experiment(window, tmp_path, variants=variants)
    qtbot.mouseClick(form.edit_variants, LEFT)
    dialog = window.findChild(VariantsDialog)
    dialog.names.setCurrentRow(1)
    qtbot.mouseClick(dialog.add_button, LEFT)
    dialog.lines["name"].setText("b")
    dialog.buttons.accepted.emit()
    assert "name of its own" in dialog.problem.text()
    dialog.lines["name"].setText("c")
    dialog.lines["frequency_mhz"].setText("600")
    dialog.buttons.accepted.emit()
    assert form.build_experiment().variants == variants | {
        "c": variants["b"].model_copy(update={"frequency_mhz": 600})
    }
