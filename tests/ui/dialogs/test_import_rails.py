import pytest

from powermemo_gui import open_run
from powermemo_gui.ui.dialogs.importing.dialog import ImportDialog


def open_dialog(qtbot, window, path):
    dialog = ImportDialog(window, window.preferences)
    dialog.show()
    dialog.paths["power"].set_path(path)
    qtbot.waitUntil(dialog.rails.add_button.isEnabled, timeout=30_000)
    return dialog


def test_dialog_imports_all_rails_and_restores_them_for_the_next_file(qtbot, window, tmp_path):
    path = tmp_path / "rails.csv"
    path.write_text("Time (s),Total (W),CPU (W),Radio (mA)\n0,5,3,100\n1,7,4,300\n")
    dialog = open_dialog(qtbot, window, path)
    dialog.rails.add_all_button.click()
    qtbot.waitUntil(lambda: "count twice" in dialog.view.question.text(), timeout=30_000)
    assert "“Parent rail”" in dialog.view.question.text()

    _, cpu_row, radio_row = dialog.rails.rows
    cpu_row.boxes["parent"].setCurrentText("Total (W)")
    radio_row.boxes["parent"].setCurrentText("none")
    radio_row.boxes["role"].setCurrentText("wifi")
    radio_row.edits["voltage_v"].setText("2.5")
    expected_request = dialog.build_request()
    with qtbot.waitSignal(dialog.imported, timeout=30_000) as imported:
        dialog.import_button.click()
    with open_run(imported.args[0]) as run:
        assert [(row["rail"], row["role"], row["parent"], row["energy_j"]) for row in run.rails()] == [
            ("Total", "system", None, 12),
            ("CPU", "cpu", "Total", 7),
            ("Radio", "wifi", None, pytest.approx(1)),
        ]

    dialog = open_dialog(qtbot, window, path)
    qtbot.waitUntil(dialog.view.plot.isVisible, timeout=30_000)
    assert dialog.build_request() == expected_request
    dialog.reject()
