import time

import pytest
from PySide6.QtCore import Qt

from powermemo_gui import open_run
from powermemo_gui.experiment.config.experiment import load_experiment
from tests.support.command import powermemo

LEFT = Qt.MouseButton.LeftButton


def start_recording(qtbot, window, duration):
    window.measure.experiment.form.duration.setText(duration)
    qtbot.mouseClick(window.bar.start, LEFT)


def wait_for_samples(qtbot, window):
    energy = window.measure.live.rails["CPU"].readouts["Energy"].value
    qtbot.waitUntil(lambda: energy.text().endswith("J"))


def wait_for_results(qtbot, window):
    qtbot.waitUntil(lambda: window.results.tables.table.rows.rowCount() > 0)
    return window.results.run


def test_recorded_run_export_and_clipboard_match_report(
    qtbot, qapp, window, queue_dialog_reply, wait_for_tasks, tmp_path
):
    assert qapp.platformName() == "xcb"
    start_recording(qtbot, window, "2")
    wait_for_samples(qtbot, window)
    assert window.bar.start.text() == "STOP"
    assert "recording" in window.bar.chips["meter"].state.text()
    assert window.bar.badge.text() == window.measure.live.rails["Wi-Fi"].badge.text() == "SIMULATED"
    run = wait_for_results(qtbot, window)
    assert "starting the camera pipeline" in window.measure.output.toPlainText()
    assert (window.bar.start.text(), window.results.heading.badge.text()) == ("START", "SIMULATED")

    queue_dialog_reply(tmp_path / "table.csv")
    qtbot.mouseClick(window.results.tables.export_button, LEFT)
    wait_for_tasks(window)
    reported = powermemo("report", run.file.path, "--format", "csv").stdout
    assert (tmp_path / "table.csv").read_text() == reported
    assert "camera" in reported
    window.results.tables.copy_button.click()
    assert sorted(qapp.clipboard().text().splitlines()) == sorted(reported.replace(",", "\t").splitlines())


def test_blocked_gui_thread_loses_no_samples(qtbot, window):
    start_recording(qtbot, window, "600")
    wait_for_samples(qtbot, window)
    time.sleep(2)
    qtbot.mouseClick(window.bar.start, LEFT)
    run = wait_for_results(qtbot, window)
    assert run.details.status == "stopped"
    assert run.span_s[1] > 2
    assert run.rails().column("coverage") == [1, 1]


def test_closing_during_run_confirms_and_keeps_data(qtbot, window, queue_dialog_reply, tmp_path):
    start_recording(qtbot, window, "600")
    wait_for_samples(qtbot, window)
    queue_dialog_reply("Keep recording")
    window.close()
    assert window.isVisible() and window.state.is_recording
    queue_dialog_reply("Stop and close")
    queue_dialog_reply("Discard")
    window.close()
    qtbot.waitUntil(lambda: not window.isVisible())
    (path,) = (tmp_path / "runs").glob("*.h5")
    assert open_run(path).details.status == "stopped"
    assert open_run(path).processes().total_j > 0


def test_killed_recorder_is_reported_and_partial_run_opens(qtbot, window):
    start_recording(qtbot, window, "600")
    wait_for_samples(qtbot, window)
    window.state.session.recorder.process.kill()
    assert wait_for_results(qtbot, window).details.status == "interrupted"
    assert "killed" in window.banner.message.text()


@pytest.mark.parametrize(
    ("duration", "script", "message"), [("ten", "", "Duration"), ("1", "rm x", "Line 1")]
)
def test_invalid_experiment_shows_error_banner(qtbot, window, duration, script, message):
    window.measure.experiment.form.script.setPlainText(script)
    start_recording(qtbot, window, duration)
    qtbot.waitUntil(window.banner.isVisible)
    assert message in window.banner.message.text()
    assert window.bar.start.text() == "START" and window.results.run is None


def test_saved_experiment_and_layout_are_restored(qtbot, open_window, queue_dialog_reply, tmp_path):
    window = open_window()
    form = window.measure.experiment.form
    form.name.clear()
    qtbot.keyClicks(form.name, "<b>Mine</b>")
    form.post_roll.setText("0,5")
    form.add_files([tmp_path / "data.bin"])
    queue_dialog_reply(tmp_path / "experiment.toml")
    assert window.measure.experiment.save()
    saved = load_experiment(tmp_path / "experiment.toml")
    assert (saved.name, saved.post_roll_s, saved.files) == ("<b>Mine</b>", 0.5, (tmp_path / "data.bin",))
    window.resize(1250, 700)
    window.measure.setSizes([480, 680])
    qtbot.wait(100)
    sizes = window.measure.sizes()
    assert window.close()

    second_window = open_window()
    assert second_window.measure.experiment.form.build_experiment() == saved
    assert (second_window.bar.name.text(), second_window.measure.sizes()) == ("<b>Mine</b>", sizes)


def test_window_starts_with_missing_experiment_and_corrupt_preferences(open_window, tmp_path):
    settings = tmp_path / "config" / "powermemo" / "window.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text(
        f"[General]\nexperiment={tmp_path}/gone.toml\ngeometry=7\nrecent=a, b\ntheme=@Size(1)\n"
    )
    window = open_window()
    assert "gone.toml" in window.banner.message.text()
    assert window.bar.name.text() == "Smart camera demo"
