import pytest

from powermemo_gui import open_run
from powermemo_gui.ui.dialogs.importing.dialog import ImportDialog
from tests.support.perfetto_traces import IDLE, TraceBuilder
from tests.support.runs import format_power_csv, index_by_name


def write_trace(path):
    builder = TraceBuilder()
    builder.add_bundle(0, [(0, IDLE, ("a", 10)), (2, ("a", 10), IDLE)])
    builder.add_rails({("VDD_CPUCL0", "CPU"): 0.5, ("VSYS_PWR_DISPLAY", "Display"): 1}, [0, 1, 2])
    builder.add_packet(cpu_info={"cpus": [{"frequencies": [300]}]})
    path.write_bytes(builder.serialize())
    return path


def open_dropped_file(qtbot, window, path):
    window.opener.open_files([path])
    qtbot.waitUntil(lambda: window.findChild(ImportDialog) is not None, timeout=30_000)
    return window.findChild(ImportDialog)


def test_dropped_trace_is_previewed_and_imported(qtbot, window, tmp_path):
    dialog = open_dropped_file(qtbot, window, write_trace(tmp_path / "phone.perfetto-trace"))
    qtbot.waitUntil(dialog.trace_view.plot.isVisible, timeout=60_000)
    table = dialog.trace_view.table
    assert [[table.item(row, column).text() for column in range(4)] for row in range(table.rowCount())] == [
        ["cpu.little", "cpu", "0", "500.0 mW"],
        ["display", "other", "", "1.000 W"],
    ]
    with qtbot.waitSignal(dialog.imported, timeout=60_000) as imported:
        dialog.import_button.click()
    with open_run(imported.args[0]) as run:
        assert index_by_name(run.processes())["a"]["total_energy_j"] == pytest.approx(1)


def test_power_file_replaces_the_trace_preview(qtbot, window, tmp_path):
    dialog = open_dropped_file(qtbot, window, write_trace(tmp_path / "phone.perfetto-trace"))
    qtbot.waitUntil(dialog.trace_view.isVisible, timeout=60_000)
    (tmp_path / "power.csv").write_text(format_power_csv([1, 2]))
    dialog.paths["power"].set_path(tmp_path / "power.csv")
    qtbot.waitUntil(dialog.view.plot.isVisible, timeout=60_000)
    assert not dialog.trace_view.isVisible()
    dialog.reject()


def test_damaged_trace_is_reported_before_the_import(qtbot, window, tmp_path):
    path = write_trace(tmp_path / "phone.perfetto-trace")
    path.write_bytes(path.read_bytes() + bytes(10))
    dialog = open_dropped_file(qtbot, window, path)
    qtbot.waitUntil(dialog.problem.isVisible, timeout=60_000)
    assert "invalid field tag" in dialog.problem.message.text()
    dialog.reject()
