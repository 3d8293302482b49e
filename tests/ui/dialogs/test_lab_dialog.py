"""Run on lab bench, against a real server with a virtual bench."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction

from powermemo_gui.experiment.library import get_runs_directory
from powermemo_gui.ui.dialogs.lab import LabDialog
from tests.support.lab import TestLab


@pytest.fixture
def lab(tmp_path):
    with TestLab(tmp_path, virtual=True) as lab:
        yield lab


def open_lab_dialog(window):
    next(
        action for action in window.findChildren(QAction) if action.iconText().startswith("Run on lab")
    ).trigger()
    return window.findChild(LabDialog)


@pytest.mark.slow
def test_experiment_runs_on_lab_bench_and_result_opens(lab, open_window, qtbot):
    def wait_until(condition):
        qtbot.waitUntil(lambda: bool(condition()))

    def click_button(button):
        qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    user = lab.user("user")
    window = open_window()
    form = window.measure.experiment.form
    form.script.setPlainText("sleep 1; echo begun; camera")
    form.duration.clear()
    form.host.setText("local")  # the window's own target is no part of the job
    dialog = open_lab_dialog(window)
    assert not dialog.submit_button.isEnabled()
    dialog.server.setText(lab.url)
    qtbot.keyClicks(dialog.token, "pm_wrong\r")
    wait_until(dialog.problem.isVisible)
    assert "token is not known" in dialog.problem.message.text()
    dialog.token.setText(user.login.token)
    click_button(dialog.connect_button)
    wait_until(dialog.submit_button.isEnabled)
    assert "does not execute uploads" in dialog.bench_description.text()

    dialog.time_limit.setText("9999")
    click_button(dialog.submit_button)
    wait_until(lambda: "allows 3600 s" in dialog.problem.message.text())
    dialog.time_limit.clear()
    click_button(dialog.submit_button)
    wait_until(lambda: "begun" in dialog.output.toPlainText())
    click_button(dialog.cancel_button)
    wait_until(lambda: window.results.run)
    (job,) = user.jobs()
    details = window.results.run.details
    assert (job.state, details.status, details.energy_j) == ("cancelled", "stopped", job.runs[0].energy_j)
    assert not dialog.isVisible()

    # Another window remembers the login, and follows its job with the dialog closed.
    window = open_window()
    window.measure.experiment.form.duration.setText("0.3")
    dialog = open_lab_dialog(window)
    wait_until(dialog.submit_button.isEnabled)
    dialog.repeats.setValue(2)
    click_button(dialog.submit_button)
    dialog.close()
    wait_until(lambda: window.results.run)
    assert (
        window.results.run.details.status == "complete" and len(list(get_runs_directory().glob("*.h5"))) == 3
    )
    assert "Mean of 2 runs" in window.banner.message.text()
