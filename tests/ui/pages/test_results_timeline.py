import shutil

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest

from powermemo_gui import open_run
from powermemo_gui.charts.scene import TextItem
from powermemo_gui.charts.timeline import arrange_lanes
from powermemo_gui.ui import theme
from powermemo_gui.ui.dialogs.named_range import RangeDialog
from tests.support.runs import (
    IDLE,
    format_power_csv,
    format_switch,
    import_design_example,
    import_texts,
    index_by_name,
)

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def open_results(window, wait_for_tasks):
    def open_and_wait(path):
        window.open_files([path])
        wait_for_tasks(window)
        return window.results

    return open_and_wait


def get_lane_point(results, time_s, lane):
    view = results.timeline.view
    top, height = arrange_lanes(view.lanes, view.height())[[lane.title for lane in view.lanes].index(lane)]
    return QPoint(int(view.view.to_x(time_s)), top + height // 2)


def test_dragged_or_typed_range_updates_tables_and_readouts(
    qtbot, window, wait_for_tasks, open_results, demo_path
):
    results = open_results(demo_path)
    view = results.timeline.view
    QTest.mousePress(view, LEFT, pos=get_lane_point(results, 2, "CPU"))
    QTest.mouseMove(view, get_lane_point(results, 6, "CPU"))
    QTest.mouseRelease(view, LEFT, pos=get_lane_point(results, 6, "CPU"))
    wait_for_tasks(window)
    range_s = float(results.limits.start.text()), float(results.limits.end.text())
    assert range_s == pytest.approx((2, 6), abs=0.02)
    assert results.tables.table.rows.table == open_run(demo_path).processes(*range_s)
    assert results.heading.readouts["Duration"].value.text() == f"{range_s[1] - range_s[0]:.3f} s"
    for text in ("2.5", "1"):
        results.limits.end.selectAll()
        qtbot.keyClicks(results.limits.end, f"{text}\r")
        wait_for_tasks(window)
        assert text == "1" or view.view_s == pytest.approx((2, 2.5), abs=0.05)
    assert not results.tables.table.rows.rowCount() and "must end after" in results.tables.table.empty_text
    assert results.heading.readouts["Energy"].value.text() == "–"


def test_gaps_and_lost_events_stay_visible_at_every_zoom(qtbot, qapp, open_results, tmp_path):
    task = ("A", 10)
    log = [
        format_switch(0, 0, IDLE, task),
        format_switch(60_000, 0, task, IDLE),
        "CPU:0 [LOST 5 EVENTS]",
        format_switch(60_000.001, 0, IDLE, task),
    ]
    import_texts(
        tmp_path,
        format_power_csv([1] * 40_000 + [""] + [1] * 46_399),
        [*log, format_switch(86_400, 0, task, IDLE)],
    )
    results = open_results(tmp_path / "run.h5")
    view = results.timeline.view
    colours = theme.get_current()
    for time_s, lane, colour in (
        (40_000.5, view.lanes[0].title, colours.line),
        (60_000.0005, "CPU 0", colours.caution_fill),
    ):
        qtbot.keyClick(view, Qt.Key.Key_Home)
        for _ in range(12):
            point = get_lane_point(results, time_s, lane)
            picture = view.grab().toImage()
            assert colour in {picture.pixelColor(point + QPoint(dx, 2)).name() for dx in range(-2, 3)}
            where = QPointF(float(view.view.to_x(time_s)), point.y())
            wheel_arguments = (
                QPoint(0, 600),
                Qt.MouseButton.NoButton,
                Qt.KeyboardModifier.NoModifier,
                Qt.ScrollPhase.NoScrollPhase,
                False,
            )
            qapp.sendEvent(view, QWheelEvent(where, where, QPoint(), *wheel_arguments))
        assert view.view_s[1] - view.view_s[0] < 0.01


def test_hover_tooltip_lists_tasks_and_power(qtbot, open_results, tmp_path):
    import_design_example(tmp_path, ("A", "<b>B"))
    results = open_results(tmp_path / "run.h5")
    view = results.timeline.view
    QTest.mouseMove(view, get_lane_point(results, 2.2, "CPU 1"))
    qtbot.waitUntil(view.tip.isVisible)
    assert {"CPU 1: <b>B", "A (10): 2.50 W", "<b>B (11): 2.50 W"} <= set(view.tip.text().splitlines())


def test_click_highlights_process_and_f3_steps_through_slices(
    qtbot, window, wait_for_tasks, open_results, demo_path
):
    results = open_results(demo_path)
    run = open_run(demo_path)
    costliest = list(run.table("slices", process="compress"))
    QTest.mouseClick(
        results.timeline.view,
        LEFT,
        pos=get_lane_point(results, costliest[0]["start_s"] + 0.3, f"CPU {costliest[0]['cpu']}"),
    )
    wait_for_tasks(window)
    highlights = [lane.highlighted for lane in results.timeline.view.lanes if lane.kind == "CPUs"]
    assert sum(highlight.cumulative_busy_s[-1] for highlight in highlights) == pytest.approx(
        index_by_name(run.processes())["compress"]["cpu_time_s"]
    )
    qtbot.keyClick(window, Qt.Key.Key_F3)
    assert results.timeline.view.outlined_s[0] == costliest[0]["start_s"]
    results.tables.select_tab("blocks")
    wait_for_tasks(window)
    results.tables.table.selectRow(0)
    wait_for_tasks(window)
    assert results.tables.inspector.spread.isVisible() and "calls" in results.tables.inspector.position.text()


def test_every_tab_shows_rows_with_battery_and_named_range(
    qtbot, window, wait_for_tasks, queue_dialog_reply, open_results, demo_path, tmp_path
):
    path = shutil.copy(demo_path, tmp_path / "run.h5")
    results = open_results(path)
    queue_dialog_reply("3000 mAh 3.7 V")
    results.options.ask_battery()
    results.options.set_option("unit", "mAh")
    results.select_range(3, 4)
    results.name_range()
    dialog = results.findChild(RangeDialog)
    dialog.name.setText("Upload")
    dialog.accept()
    for tab in range(results.tables.tabs.count()):
        results.tables.tabs.setCurrentIndex(tab)
        wait_for_tasks(window)
        window.grab()
        assert results.tables.table.rows.rowCount() and not window.banner.isVisible()
    assert open_run(path).range_named("upload") == (3, 4)
    assert results.heading.readouts["Energy"].value.text().endswith("Ah")
    assert "–" not in [readout.value.text() for readout in results.heading.readouts.values()]
    assert results.heading.readouts["Battery life"].value.text().endswith(" h")
    queue_dialog_reply(tmp_path / "plot.png")
    results.export_results()
    wait_for_tasks(window)
    assert (tmp_path / "plot.png").stat().st_size > 50_000


def test_narrow_legend_truncates_names_before_omitting_any(open_results, demo_path):
    timeline = open_results(demo_path).timeline
    names = [name for _, name in timeline.view.timeline.list_legend_entries(theme.get_current())]
    for width, cut in ((1000, False), (640, True)):
        timeline.legend.setFixedWidth(width)
        labels = [item.text for item in timeline.legend.scene().items if isinstance(item, TextItem)]
        assert (labels[-1], labels != names) == ("none", cut)
        assert all(name.startswith(label.rstrip("…")) for name, label in zip(names, labels, strict=True))
