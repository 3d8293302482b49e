"""The window against a QEMU guest: type an address, test it, press START."""

from PySide6.QtCore import Qt

from tests.support.runs import index_by_name
from tests.vm.guest import ON_ONE_KERNEL
from tests.vm.image import PASSWORD

pytestmark = ON_ONE_KERNEL


def test_an_address_and_start_give_the_boards_processes(
    qtbot, guest, window, queue_dialog_reply, wait_for_tasks
):
    form = window.measure.experiment.form
    qtbot.keyClicks(form.host, f"engineer@127.0.0.1:{guest.port}")
    qtbot.waitUntil(lambda: "pmemo-mark" in form.script.get_text() and form.duration.text() == "")
    for reply in ("Yes", "wrong", PASSWORD):
        queue_dialog_reply(reply)
    window.test_connection()
    wait_for_tasks(window)
    statuses = {row["check"]: row["status"] for row in window.target.checks}
    assert (statuses["Root"], statuses["Perf events"], statuses["Kernel module"]) == ("ok", "ok", "missing")

    qtbot.mouseClick(window.bar.start, Qt.MouseButton.LeftButton)  # it asks nothing again
    qtbot.waitUntil(lambda: "md5sum" in window.measure.busiest.rows.table.column("name"))
    qtbot.waitUntil(lambda: window.results.tables.table.rows.rowCount() > 0)
    assert "hashing and compressing on guest" in window.measure.output.toPlainText()
    assert "gzip" in window.results.tables.table.rows.table.column("name")
    assert index_by_name(window.results.run.blocks())["hash"]["calls"] == 3
