"""The alignment dialog."""

import pytest
from PySide6.QtCore import Qt

from powermemo_gui import align_run
from powermemo_gui.ui.dialogs.alignment import AlignmentDialog
from tests.support.two_clocks import TwoClockConfig, TwoClockRecording, compute_error_and_bound_s, write_run

LEFT = Qt.MouseButton.LeftButton


def test_alignment_is_adjusted_manually_and_recomputed(qtbot, window, wait_for_tasks, tmp_path):
    log = TwoClockRecording(TwoClockConfig(length_s=3), 0)
    path = write_run(tmp_path / "run.h5", log)
    align_run(path, "auto")

    def measure_saved_error_s(change):
        window.open_files([path])
        wait_for_tasks(window)
        window.results.edit_alignment()
        qtbot.waitUntil(lambda: bool(window.findChild(AlignmentDialog)))
        dialog = window.findChild(AlignmentDialog)
        change(dialog)
        qtbot.mouseClick(dialog.save_button, LEFT)
        qtbot.waitUntil(lambda: not window.findChild(AlignmentDialog))
        wait_for_tasks(window)
        return compute_error_and_bound_s(window.results.run, log)[0]

    def realign_from_data(dialog):
        assert "nudge by hand" in dialog.description.text()
        qtbot.mouseClick(dialog.auto_align_button, LEFT)
        qtbot.waitUntil(lambda: "matching activity" in dialog.description.text())

    assert measure_saved_error_s(lambda dialog: dialog.nudge.setValue(1.5)) == pytest.approx(0.0015, abs=1e-5)
    assert measure_saved_error_s(realign_from_data) < 1e-5
