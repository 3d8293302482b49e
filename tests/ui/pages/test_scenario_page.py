import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

from powermemo_gui import run_experiment
from powermemo_gui.core.files import get_resource_path
from powermemo_gui.experiment.config.experiment import load_experiment
from tests.fakes.attenuators import create_mini_circuits
from tests.fakes.ni import FakeNiCard
from tests.support.benches import ONE_WATT_INPUTS, make_ni_bench, write_bench

LEFT = Qt.MouseButton.LeftButton
CONTROL = Qt.KeyboardModifier.ControlModifier
TEXT = "# 🚶 Mine\nap a at 0 0\nwall 9 -8 9 8\n\nstart at 4 0\nmove   to 20 5 speed 5 km/h  # out\n"


@pytest.fixture
def page(window):
    window.measure.experiment.form.scenario.setPlainText(TEXT)
    window.measure.experiment.form.duration.clear()
    window.pages.show_page(window.scenario)
    QTest.qWait(50)
    return window.scenario


def get_pixel(page, x_m, y_m):
    return QPoint(*map(round, page.plan.camera.to_pixels((x_m, y_m))))


def drag_on_plan(page, start_m, end_m):
    QTest.mousePress(page.plan, LEFT, pos=get_pixel(page, *start_m))
    for point_m in np.linspace(start_m, end_m, 5):
        QTest.mouseMove(page.plan, get_pixel(page, *point_m))
    QTest.mouseRelease(page.plan, LEFT, pos=get_pixel(page, *end_m))
    QTest.qWait(700)


def test_dragging_and_typing_share_undo_history(qtbot, page):
    drag_on_plan(page, (20, 5), (15.1, -3))
    dragged = TEXT.replace("20 5", "15 -3")
    assert (page.script.get_text(), page.script.line) == (dragged, 6)
    drag_on_plan(page, (9, 5), (11, 5))
    page.script.setFocus()
    qtbot.keyClick(page.script, Qt.Key.Key_End, CONTROL)
    qtbot.keyClicks(page.script, "move to 2 2")
    qtbot.waitUntil(lambda: page.plan.draft.handles[-1][3:] == (2, 2))
    page.plan.setFocus()
    for earlier in (dragged.replace("9 -8 9 8", "11 -8 11 8"), dragged, TEXT):
        qtbot.keyClick(page.plan, Qt.Key.Key_Z, CONTROL)
        qtbot.waitUntil(lambda earlier=earlier: page.plan.draft.text == earlier)


def test_drawing_tools_generate_script(qtbot, window):
    window.measure.experiment.form.edit_scenario.click()
    page = window.scenario
    for tool, points in (("ap", [(0, 0)]), ("waypoint", [(2, 0), (16, 0), (16, 7)])):
        page.panel.tools[tool].click()
        for point in points:
            QTest.mouseClick(page.plan, LEFT, pos=get_pixel(page, *point))
    qtbot.keyClick(page.plan, Qt.Key.Key_Delete)
    page.panel.tools["wall"].click()
    drag_on_plan(page, (5, -5), (5, 5))
    page.panel.tools["select"].click()
    QTest.mouseClick(page.plan, LEFT, pos=get_pixel(page, 16, 0))
    for key, text in (("speed", "2"), ("pause", "3"), ("speed", "-1")):
        field = page.panel.properties.fields[key]
        field.selectAll()
        qtbot.keyClicks(field, text)
        qtbot.keyClick(field, Qt.Key.Key_Return)
    assert page.script.get_text().splitlines()[1:] == [
        "wall 5 -5 5 5",
        "start at 2 0",
        "move to 16 0 speed 2 m/s",
        "wait 3 s",
    ]
    assert "expected a speed" in window.banner.message.text() and "0:10.0" in page.timeline.clock.text()


def test_syntax_error_is_underlined_and_word_is_completed(qtbot, page):
    qtbot.keyClick(page.script, Qt.Key.Key_End, CONTROL)
    qtbot.keyClicks(page.script, "wai")
    qtbot.waitUntil(lambda: "Line 7, column 1" in page.problem.text())
    assert page.script.extraSelections()[-1].cursor.selectedText() == "wai"
    qtbot.keyClick(page.script.completer.popup(), Qt.Key.Key_Return)
    drag_on_plan(page, (20, 5), (15, -3))
    assert page.script.get_text() == TEXT + "wait "


def test_floor_image_is_scaled_and_saved_with_experiment(window, page, queue_dialog_reply, tmp_path):
    image = QImage(400, 200, QImage.Format.Format_RGB32)
    image.fill(0)
    image.save(str(tmp_path / "floor.png"))
    page.panel.use_image(tmp_path / "floor.png")
    queue_dialog_reply(45.0)
    drag_on_plan(page, (0, 3), (15, 3))
    assert page.plan.picture[3:] == pytest.approx((90, 45), rel=0.02)
    queue_dialog_reply(tmp_path / "e.toml")
    assert window.measure.experiment.save()
    assert load_experiment(tmp_path / "e.toml").scenario == page.script.get_text()


def test_preview_plays_and_unreachable_spans_are_marked(qtbot, page):
    drag_on_plan(page, (4, 0), (1, 0))
    assert "cannot be made stronger than -30 dBm" in page.problem.text()
    # 20 dBm less 40.05 dB at 1 m is half a dB above -30 dBm at 2.97 m, which is reached after 1.45 s.
    assert page.timeline.plot.unreachable_spans.boundingRect().right() == pytest.approx(1.45, abs=0.05)
    page.timeline.speed.setCurrentText("100×")
    page.timeline.play.click()
    qtbot.waitUntil(lambda: page.timeline.play.text() == "Play")
    assert page.timeline.time_s == pytest.approx(np.hypot(19, 5) * 3.6 / 5)


def test_recording_advances_playback_and_locks_plan(qtbot, window, page):
    window.bar.start.click()
    plot = page.timeline.plot
    qtbot.waitUntil(lambda: page.timeline.time_s > 2.5 and plot.power.isVisible())
    drag_on_plan(page, (20, 5), (15, -3))
    assert page.script.get_text() == TEXT and page.script.line == 6
    time_s, signal_dbm = plot.reported.getData()
    planned_dbm = page.draft.scenario.sample_at(time_s).signal_dbm[0]
    assert len(time_s) > 3 and signal_dbm[time_s > 0] == pytest.approx(planned_dbm[time_s > 0], abs=1.5)


def test_sweep_run_opens_on_sweep_plots(qtbot, window, tmp_path):
    run_experiment(tmp_path / "run.h5", get_resource_path("examples/iperf3-sweep.toml"), fast=True).close()
    window.open_run(tmp_path / "run.h5")
    qtbot.waitUntil(window.results.sweep.isVisible)
    texts = {getattr(item, "text", "") for item in window.results.sweep.scene().items}
    assert {"Goodput", "Energy a megabyte", "40 dB", "-80 dBm", "40 Mbit/s"} <= texts


def test_attenuator_is_reset_after_recorder_is_killed(qtbot, window, serve, tmp_path, monkeypatch):
    for name, value in FakeNiCard(ONE_WATT_INPUTS).variables().items():
        monkeypatch.setenv(name, value)
    box = serve(create_mini_circuits("RCDAT-6000-90"))
    form = window.measure.experiment.form
    attenuators = {"attenuators": {"box": {"driver": "mini-circuits", "address": box.address}}}
    form.bench.set_path(write_bench(tmp_path, make_ni_bench() | attenuators))
    form.scenario.setPlainText("attenuation 60\nwait 99")
    window.bar.start.click()
    qtbot.waitUntil(lambda: window.scenario.timeline.time_s > 1.5)
    assert box.db[1] == 60
    window.state.session.recorder.process.kill()
    qtbot.waitUntil(lambda: box.db[1] == 10)
