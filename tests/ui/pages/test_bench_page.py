"""The Bench page, with a fake NI card, attenuator and supply behind the real drivers."""

import tomllib

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from tests.fakes import attenuators
from tests.fakes.scpi import FakeSupply
from tests.support.benches import ONE_WATT_INPUTS, make_ni_bench, write_bench


def trigger_add_item(editor, text):
    editor.populate_add_menu()
    menus = [editor.add_menu, *(action.menu() for action in editor.add_menu.actions() if action.menu())]
    next(action for menu in menus for action in menu.actions() if action.text() == text).trigger()


@pytest.fixture
def fill_form(qtbot):
    def fill_form(editor, label=None, **values):
        if label:
            (item,) = editor.list.findItems(label, Qt.MatchFlag.MatchEndsWith)
            editor.list.setCurrentItem(item)
        for key, text in values.items():
            field = editor.form.fields[key]
            if isinstance(field, QComboBox) and not field.isEditable():
                field.setCurrentText(text)
            else:
                qtbot.keyClick(field, "a", Qt.KeyboardModifier.ControlModifier)
                qtbot.keyClicks(field, text)
                qtbot.keyClick(field, Qt.Key.Key_Return)

    return fill_form


def test_bench_is_created_previewed_zeroed_saved_and_recorded_from_the_form(
    qtbot, window, card, fill_form, queue_dialog_reply, wait_for_tasks, tmp_path
):
    card(ONE_WATT_INPUTS | {"ai0": [(0.0008, 0.1)]})
    page = window.bench
    editor = window.bench.editor
    monitor = window.bench.monitor
    window.pages.show_page(page)
    editor.find_button.click()
    wait_for_tasks(window)
    trigger_add_item(editor, "PCI-6115 Dev1")
    assert "Rail Main: Role is missing" in page.problem.text()
    fill_form(editor, "Rail Main", name="CPU", role="cpu", current="ai0", shunt_ohms="0,5", voltage="ai1")
    fill_form(editor, "Input ai0", range_v="0.2")
    fill_form(editor, "Meter nidaq", name="daq")
    assert not page.problem.isVisible()
    fill_form(editor, "Rail CPU")
    queue_dialog_reply("Yes")
    editor.zero_button.click()
    wait_for_tasks(window)
    assert float(editor.form.fields["zero"].text()) == pytest.approx(0.0008, abs=1e-4)

    card(ONE_WATT_INPUTS | {"ai0": [(0.1008, 0.1)]})

    def wait_for_power(text):
        qtbot.waitUntil(
            lambda: any(
                rail.readouts["Power"].value.text().startswith(text) for rail in monitor.live.rails.values()
            )
        )

    monitor.preview_button.click()
    wait_for_power("1.00")
    fill_form(editor, shunt_ohms="0.25")  # the preview follows
    wait_for_power("2.00")
    queue_dialog_reply("Save")
    queue_dialog_reply(tmp_path / "lab")
    window.bar.start.click()  # which ends the preview, and asks about the changes
    qtbot.waitUntil(lambda: window.bar.clock.text().startswith("0:01"))
    window.bar.start.click()
    qtbot.waitUntil(lambda: window.results.tables.table.rows.rowCount() > 0)
    (row,) = window.results.run.rails()
    assert (row["mean_power_w"], row["source"]) == (pytest.approx(2, rel=2e-3), "measured")
    saved = tomllib.loads((tmp_path / "lab.toml").read_text())
    assert saved["meters"] == {
        "daq": {"driver": "nidaq", "device": "Dev1", "inputs": {"ai0": {"range_v": 0.2}}}
    }


def test_instrument_test_and_manual_control_before_and_during_run(
    qtbot, window, card, serve, wait_for_tasks, tmp_path
):
    card(ONE_WATT_INPUTS | {"ai0": [(0.1, 0.5), (0.3, 0.1)]})
    attenuator = serve(attenuators.create_j7211())
    supply = serve(FakeSupply(on=False))
    bench = make_ni_bench() | {
        "attenuators": {"ap": {"driver": "visa", "preset": "keysight-j7211", "address": attenuator.address}},
        "supply": {"address": supply.address, "max_voltage_v": 5, "max_current_a": 1},
    }
    window.open_files([write_bench(tmp_path, bench)])
    page = window.bench
    manual = window.bench.manual
    page.monitor.test_button.click()
    wait_for_tasks(window)
    statuses = {row["check"]: row["status"] for row in page.monitor.checklist.checks}
    assert (
        statuses == {"Meter daq": "ok", "Rail CPU": "failed", "Attenuator ap": "ok", "Supply": "ok"}
        and not supply.on
    )
    qtbot.keyClicks(manual.voltage, "9")
    manual.switches["on"].click()
    wait_for_tasks(window)
    assert "allows 0 to 5 V" in window.banner.message.text() and not supply.on
    manual.voltage.setText("3,3")
    manual.switches["on"].click()
    manual.attenuation_fields["ap"].setText("20.4")
    qtbot.keyClick(manual.attenuation_fields["ap"], Qt.Key.Key_Return)
    wait_for_tasks(window)
    assert (manual.applied_labels["ap"].text(), manual.state.text()[:11]) == ("20 dB applied", "On: 3.300 V")

    attenuator_label = manual.applied_labels["ap"]
    attenuator_label.setText("")
    manual.state.setText("")
    manual.attenuation_fields["ap"].setText("40")
    manual.voltage.setText("1")
    manual.read_buttons["ap"].click()  # Read ignores the typed values
    wait_for_tasks(window)
    manual.read_supply_button.click()
    wait_for_tasks(window)
    assert attenuator_label.text() == "20 dB applied"
    assert manual.state.text().startswith("On: 3.300 V")

    window.bar.start.click()
    qtbot.waitUntil(lambda: window.measure.live.rails["CPU"].clipped.isVisible())
    window.pages.show_page(page)
    manual.attenuation_fields["ap"].setText("55")
    qtbot.keyClick(manual.attenuation_fields["ap"], Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: manual.applied_labels["ap"].text() == "55 dB applied")
    assert not (page.editor.isEnabled() or manual.supply.isEnabled())
    window.bar.start.click()
    qtbot.waitUntil(window.results.heading.clipped.isVisible)
    assert window.results.run.file.read_attenuation()["attenuation_db"].tolist() == [20, 55]


def test_invalid_bench_file_is_reported(window, tmp_path):
    path = tmp_path / "bench.toml"
    path.write_text("[meters.a\n[rails.b]")
    window.open_files([path])
    page = window.bench
    assert "not valid TOML" in page.problem.text()


def test_rejected_name_and_other_edits_can_be_discarded(window, fill_form, queue_dialog_reply, tmp_path):
    page = window.bench
    editor = page.editor
    window.pages.show_page(page)
    page.open(write_bench(tmp_path, make_ni_bench({"zero": 0.001})))
    trigger_add_item(editor, "Rail")
    fill_form(editor, name="CPU")
    assert "is taken" in window.banner.message.text()
    fill_form(editor, "Rail CPU", current="ai2")
    assert "zero" not in editor.draft.get_table(("rails", "CPU"))
    for reply in ("Cancel", "Discard"):
        queue_dialog_reply(reply)
        assert page.release_bench() == (reply == "Discard")
    assert editor.draft.fields == make_ni_bench({"zero": 0.001})
