from functools import partial

import pytest

from powermemo_gui.counters.power_model import load_model
from powermemo_gui.experiment.config.model_training import build_training_experiment
from powermemo_gui.importers.model_tables.jobs import fit_model
from powermemo_gui.ui.pages.counters import page as counters_page
from powermemo_gui.ui.pages.counters.model.wizard import CHECK, COUNTERS, DATA, OPTIONS, RESULT
from tests.pictures.model import show_model_wizard
from tests.support.counter_boards import BOARDS, write_table


@pytest.fixture
def wizard(window):
    return show_model_wizard(window)


def test_model_is_fitted_from_table_saved_and_checked(
    window, wizard, wait_for_tasks, queue_dialog_reply, tmp_path
):
    table = write_table(tmp_path / "train.csv", BOARDS["switched"].record(6, 91)[0])
    queue_dialog_reply(table)
    wizard.table.open_button.click()
    for step in (COUNTERS, OPTIONS, RESULT):
        wait_for_tasks(window)
        if step == RESULT:
            wizard.options.hold_out.set_checked(["w91-4"])
        wizard.next_button.click()
        wait_for_tasks(window)
        assert wizard.tabs.currentIndex() == step, wizard.banner.message.text()
    assert wizard.minimumSizeHint().width() <= 1250 and wizard.minimumSizeHint().height() <= 600
    for button, name in ((wizard.next_button, "model.json"), (wizard.plot_button, "plot.png")):
        queue_dialog_reply(tmp_path / name)
        button.click()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    columns = {role: role for role in ("voltage", "frequency", "temperature")}
    expected_fit = fit_model(table, hold_out=["w91-4"], **columns)
    assert load_model(tmp_path / "model.json") == expected_fit.model
    error_text = wizard.result.readouts["held_out_error_percent"].value.text()
    assert error_text == f"{expected_fit.held_out.mean_error_percent:.1f} %"

    wizard.tabs.setCurrentIndex(CHECK)
    wizard.checking.table.set_path(table)
    wizard.checking.check_button.click()
    wait_for_tasks(window)
    assert wizard.checking.errors.rows.table.column("held_out") == ["partly", *["no"] * 4, "yes", "no"]

    wizard.tabs.setCurrentIndex(DATA)
    wizard.table.counters.set_checked(["cycles"])
    assert wizard.fitted is None and not wizard.tabs.isTabEnabled(RESULT)


def test_model_trained_on_bench_replaces_meter(
    qtbot, window, wait_for_tasks, queue_dialog_reply, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        counters_page, "build_training_experiment", partial(build_training_experiment, seconds=0.5)
    )
    bench = tmp_path / "bench.toml"
    bench.write_text("[virtual]\nrate_hz = 2000\n")
    form = window.measure.experiment.form
    form.bench.set_path(bench)
    wizard = window.counters.model.wizard
    wizard.runs.record.click()
    qtbot.waitUntil(lambda: bool(wizard.runs.run.path()), timeout=90_000)
    for _ in range(3):
        wait_for_tasks(window)
        wizard.next_button.click()
    qtbot.waitUntil(lambda: bool(wizard.fitted), timeout=90_000)
    queue_dialog_reply(tmp_path / "model.json")
    wizard.use_button.click()
    bench.write_text("[virtual]\nmeter = false\n")
    window.bar.start.click()

    def get_camera_power_w():
        return next(
            (row["power_w"] for row in window.measure.busiest.rows.table if row["name"] == "camera"), None
        )

    qtbot.waitUntil(lambda: bool(get_camera_power_w()), timeout=30_000)
    assert 0.1 < get_camera_power_w() < 0.3 and form.target.build_settings().model == tmp_path / "model.json"
    window.bar.start.click()
    qtbot.waitUntil(lambda: window.results.run.file.rails[0].name == "Model", timeout=30_000)


def test_wizard_shows_errors_in_its_banner(window, wizard, wait_for_tasks, tmp_path):
    wizard.next_button.click()
    assert wizard.banner.message.text() == "Record the microbenchmarks, or choose a run."
    wizard.table.open(write_table(tmp_path / "two.csv", BOARDS["switched"].record(2, 92)[0]))
    wait_for_tasks(window)
    wizard.next_button.click()
    wait_for_tasks(window)
    assert wizard.banner.isVisible() and "of 2 workloads" in wizard.banner.message.text()
    assert wizard.tabs.currentIndex() == DATA
