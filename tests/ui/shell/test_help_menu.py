"""The Help menu."""

from powermemo_gui.core import VERSION
from tests.support.benches import make_ni_bench, write_bench


def save_diagnostics(window, queue_dialog_reply, wait_for_tasks, path):
    queue_dialog_reply(path)
    window.commands.save_diagnostics.trigger()
    wait_for_tasks(window)
    return path.read_text()


def test_diagnostics_have_version_and_bench_but_no_hook_text(
    window, queue_dialog_reply, wait_for_tasks, tmp_path
):
    bench = make_ni_bench() | {"hooks": {"prepare": "echo private-hook-text"}}
    window.state.experiment_form.bench.set_path(write_bench(tmp_path, bench))
    text = save_diagnostics(window, queue_dialog_reply, wait_for_tasks, tmp_path / "diagnostics.txt")
    assert f"PowerMemo {VERSION}" in text
    assert "nidaq" in text.partition("== Bench ==")[2].partition("== Recent logs ==")[0]
    assert "private-hook-text" not in text
    assert "diagnostics.txt" in window.statusBar().currentMessage()


def test_diagnostics_are_saved_when_bench_file_is_missing(
    window, queue_dialog_reply, wait_for_tasks, tmp_path
):
    window.state.experiment_form.bench.set_path(tmp_path / "missing.toml")
    assert "No bench is loaded" in save_diagnostics(
        window, queue_dialog_reply, wait_for_tasks, tmp_path / "diagnostics.txt"
    )
