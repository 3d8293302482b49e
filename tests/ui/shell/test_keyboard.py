"""Shortcuts and mnemonics."""

import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from powermemo_gui import import_run, open_run, run_experiment
from powermemo_gui.ui.dialogs.shortcuts import ShortcutsDialog
from powermemo_gui.ui.widgets.range_fields import RangeFields

CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture(scope="module")
def sampled_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sampled") / "run.h5"
    run_experiment(path, fast=True, duration_s=2, sync=False, target={"stacks_hz": 499}).close()
    return path


@pytest.fixture
def press_key(qtbot, window, wait_for_tasks):
    def press_key(key, modifier=CONTROL):
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        qtbot.keyClick(window, key, modifier)
        wait_for_tasks(window)

    return press_key


def test_mnemonics_are_unique_on_each_page(qtbot, window, sampled_path, wait_for_tasks, press_key):
    window.open_run(sampled_path)
    wait_for_tasks(window)
    for number, action in enumerate(window.pages.actions(), 1):
        press_key(str(number))
        assert window.pages.current_page_id.value == action.text()
        texts = [
            widget.text()
            for widget in (*window.pages.find_active_widgets(QLabel), *window.menuBar().actions())
        ]
        letters = re.findall(r"&(\w)", " ".join(texts).lower())
        assert len(set(letters)) == len(letters), action.text()


def test_mnemonic_focuses_its_field(qtbot, window, press_key):
    press_key("1")
    press_key("d", Qt.KeyboardModifier.AltModifier)
    assert window.focusWidget() is window.measure.experiment.form.duration
    press_key("4")
    press_key("k", Qt.KeyboardModifier.AltModifier)
    assert window.focusWidget() is window.measure.experiment.form.target.paths["identity"].edit
    press_key("3")
    window.bench.editor.add_part("rails", {})
    qtbot.waitUntil(window.bench.editor.form.isVisible)
    press_key("g", Qt.KeyboardModifier.AltModifier)
    assert window.focusWidget() is window.bench.editor.form.fields["gain"]


def test_f1_lists_shortcuts(window, press_key):
    press_key(Qt.Key.Key_F1, Qt.KeyboardModifier.NoModifier)
    dialog = window.findChild(ShortcutsDialog)
    assert {"Ctrl+K", "Ctrl+9", "Home"} <= {label.text() for label in dialog.findChildren(QLabel)}
    dialog.reject()


def test_shortcuts_act_on_current_page(
    window, sampled_path, demo_path, wait_for_tasks, press_key, queue_dialog_reply, tmp_path
):
    window.open_run(sampled_path)
    wait_for_tasks(window)
    window.open_files([sampled_path, demo_path])
    wait_for_tasks(window)
    page = window.compare
    page.plot.dragged.emit(0.5, 1)
    wait_for_tasks(window)
    assert (page.scope.range.currentText(), page.comparison.scope.skip_s) == ("Part of each run", 0.5)
    press_key("0")
    assert (page.scope.range.currentText(), page.comparison.scope.skip_s) == ("Whole runs", 0)
    page.export_button.setText("Any other label")
    queue_dialog_reply(tmp_path / "table.csv")
    press_key("e")
    assert "verdict" in (tmp_path / "table.csv").read_text()


def test_save_shortcut_saves_bench_on_bench_page(window, press_key, queue_dialog_reply, tmp_path):
    press_key("3")
    window.measure.experiment.form.host.setText("local")
    window.bench.editor.add_part("meters", {"driver": "sensors"})
    queue_dialog_reply(tmp_path / "bench.toml")
    press_key("s")
    assert "sensors" in (tmp_path / "bench.toml").read_text()


def test_peak_shortcut_selects_range_around_peak(window, wait_for_tasks, press_key, tmp_path):
    rows = (f"{index / 1000},{ {1234: 9, 2500: 5}.get(index, 1) }\n" for index in range(3000))
    table = tmp_path / "power.csv"
    table.write_text("Time (s),Power (W)\n" + "".join(rows))
    import_run(tmp_path / "run.h5", power=table).close()
    window.open_run(tmp_path / "run.h5")
    wait_for_tasks(window)
    for search_range_s, spike_s in (((None, None), 1.234), ((2, 3), 2.5)):
        window.results.select_range(*search_range_s)
        press_key("k")
        start_s, end_s = window.results.range_s
        assert spike_s - 0.005 < start_s < spike_s < spike_s + 0.001 < end_s < spike_s + 0.005


def test_focused_field_passes_shortcut_to_menu(qtbot, window, sampled_path, wait_for_tasks, press_key):
    window.open_run(sampled_path)
    wait_for_tasks(window)
    press_key("0")
    field = window.findChild(RangeFields).start
    field.setFocus()
    qtbot.waitUntil(field.hasFocus)
    qtbot.keyClick(field, "k", CONTROL)
    wait_for_tasks(window)
    start_s, end_s = window.results.range_s
    assert end_s - start_s == pytest.approx(0.004)


def test_function_profile_follows_unit_and_profiles_page_shows_open_run(
    window, sampled_path, wait_for_tasks, press_key
):
    window.open_run(sampled_path)
    wait_for_tasks(window)
    with open_run(sampled_path) as run:
        energy_j = run.call_tree().total[0]
    window.results.tables.select_tab("functions")
    window.results.options.set_option("unit", "Wh")
    wait_for_tasks(window)
    tree = window.results.tables.functions.tree
    assert (tree.total[0], tree.unit) == (pytest.approx(energy_j / 3600e-6), "µWh")
    press_key("8")
    assert window.profiles.content.profile.tree.total[0] == pytest.approx(energy_j)
