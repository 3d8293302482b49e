"""The Profiles page and its flame graph, by real clicks and keys."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QAbstractItemModelTester

from powermemo_gui import run_experiment
from powermemo_gui.core.calltree import Frame
from powermemo_gui.core.units import format_si
from powermemo_gui.ui.widgets.profile.view import BOTTOM_UP, TOP_DOWN, ProfileView
from tests.support.command import powermemo
from tests.support.runs import index_by_name
from tests.support.stacks import parse_call_tree

TEXT = "main;draw;blit 30, main;draw;text;blit 10, main;parse;read 50, main 10"
LEFT = Qt.MouseButton.LeftButton
RIGHT = Qt.MouseButton.RightButton


@pytest.fixture
def view(qtbot):
    view = ProfileView()
    qtbot.addWidget(view)
    view.resize(1250, 300)
    view.show()
    qtbot.waitExposed(view)
    view.show_tree(parse_call_tree(TEXT, unit="J", source="simulated"))
    return view


def find_node(flame_view, path):
    return flame_view.flame.tree.find(map(Frame, path.split(";")))


def get_box_centre(flame_view, node):
    """The middle of its box."""
    index = flame_view.placed.nodes.tolist().index(node)
    x = int(flame_view.placed.left[index] + flame_view.placed.width[index] / 2)
    heights = [y for y in range(flame_view.canvas.height()) if flame_view.find_node(QPoint(x, y)) == node]
    return QPoint(x, heights[len(heights) // 2])


def get_column_values(table_view, name):
    return [table_view.rows.get_record(index)[name] for index in range(table_view.rows.rowCount())]


def test_zoom_and_search_persist_across_trees(view, qtbot):
    flame = view.flame
    qtbot.mouseClick(flame, LEFT, pos=get_box_centre(flame, draw := find_node(flame, "main;draw")))
    qtbot.keyClicks(view.search, "BLIT")
    assert (flame.zoom, view.match_summary.text()) == (draw, "Found 40.00 J (40.0 %)")
    widths = dict(zip(flame.placed.nodes, flame.placed.width, strict=True))
    assert widths[find_node(flame, "main;draw;blit")] == pytest.approx(0.75 * flame.canvas.width(), abs=1)

    tree = view.tree
    everything = np.arange(len(view.tree))
    view.show_tree(
        tree.with_weights(everything, tree.self_weight * (everything == find_node(flame, "main;parse;read")))
    )
    assert (flame.zoom, view.match_summary.text()) == (find_node(flame, "main"), "Found 0 J (0.0 %)")
    view.show_tree(parse_call_tree("main;draw;blit 1, main;a 3", unit="J"))
    assert (flame.zoom, view.match_summary.text()) == (
        find_node(flame, "main;draw"),
        "Found 1.000 J (25.0 %)",
    )

    for key, path in (("Left", "main;a"), ("Up", "main"), ("Down", "main;a"), ("Right", "main;draw")):
        qtbot.keyClick(flame, getattr(Qt.Key, f"Key_{key}"))
        assert flame.zoom == find_node(flame, path)
    qtbot.mouseClick(flame, RIGHT)
    assert flame.zoom == find_node(flame, "main")
    qtbot.keyClick(flame, Qt.Key.Key_Escape)
    assert flame.zoom == 0
    view.show_tree(None, "Nothing here")
    assert [item.text for item in flame.canvas.scene().items] == ["Nothing here"]


def test_top_down_view_keeps_expansion_and_filters(view, qtbot):
    view.tabs.setCurrentIndex(TOP_DOWN)
    calls = view.top_down.calls
    QAbstractItemModelTester(calls, QAbstractItemModelTester.FailureReportingMode.Warning)
    main = calls.index(0, 0)
    assert [[calls.index(index, column, main).data() for column in range(3)] for index in range(2)] == [
        ["parse", "50.00 J", "50.0 %"],
        ["draw", "40.00 J", "40.0 %"],
    ]
    view.top_down.collapse(calls.index(0, 0, main))
    view.show_tree(view.tree)
    assert [view.top_down.isExpanded(calls.index(index, 0, calls.index(0, 0))) for index in range(2)] == [
        False,
        True,
    ]
    qtbot.keyClicks(view.search, "blit")
    assert calls.rowCount(calls.index(0, 0)) == 1


def test_bottom_up_view_lists_callers_of_match(view, qtbot):
    qtbot.keyClicks(view.search, "blit")
    view.tabs.setCurrentIndex(BOTTOM_UP)
    view.bottom_up.selectRow(0)
    assert get_column_values(view.bottom_up, "name") == ["blit"]
    assert list(
        zip(get_column_values(view.callers, "name"), get_column_values(view.callers, "total"), strict=True)
    ) == [
        ("draw", 30),
        ("text", 10),
    ]


def test_flame_graph_of_depth_1000_scrolls(view, qtbot):
    view.show_tree(parse_call_tree(";".join(f"f{number}" for number in range(1000)) + " 1"))
    view.flame.scroller.setValue(view.flame.scroller.maximum())
    qtbot.mouseClick(view.flame, LEFT, pos=get_box_centre(view.flame, 1000))
    assert view.flame.zoom == 1000 and view.flame.canvas.scene().items[-1].text == "f999"


def test_page_compares_opened_stack_files(window, qtbot, wait_for_tasks, queue_dialog_reply, tmp_path):
    a = tmp_path / "a.folded"
    a.write_text("main;draw;blit 30\nmain;parse 50\nmain;<b>old</b> 5\n")
    b = tmp_path / "b.folded"
    b.write_text("main;cache;draw;blit 90\nmain;parse 25\n")
    window.open_files([a])
    wait_for_tasks(window)
    content = window.profiles.content
    assert content.profile.isVisible() and content.profile.total.text() == "85"
    exported = tmp_path / "copy.folded"
    queue_dialog_reply(exported)
    qtbot.mouseClick(content.profile.export_button, LEFT)
    assert sorted(exported.read_text().splitlines()) == sorted(a.read_text().splitlines())

    qtbot.keyClicks(content.options_bar.b.edit, str(b))
    qtbot.keyClick(content.options_bar.b.edit, Qt.Key.Key_Return)
    wait_for_tasks(window)
    diff = content.diff
    assert diff.isVisible() and get_column_values(diff.ranking, "difference") == [60, -25, -5]
    assert get_column_values(diff.paths, "a") == ["main", None, "draw", "blit"]
    qtbot.mouseClick(diff.flame, LEFT, pos=get_box_centre(diff.flame, find_node(diff.flame, "main;parse")))
    assert get_column_values(diff.subtree, "name") == ["parse"]
    diff.task_filter.setCurrentText("Only in A")
    assert get_column_values(diff.ranking, "task") == ["<b>old</b>"]
    exported = tmp_path / "diff.csv"
    queue_dialog_reply(exported)
    qtbot.mouseClick(diff.export_button, LEFT)
    wait_for_tasks(window)
    assert exported.read_text() == powermemo("diff", a, b, "--format", "csv").stdout

    content.options_bar.alpha.setValue(0)
    wait_for_tasks(window)
    assert get_column_values(diff.ranking, "task") == ["blit", "<b>old</b>"]
    qtbot.mouseClick(content.options_bar.swap, LEFT)
    wait_for_tasks(window)
    assert get_column_values(diff.ranking, "a") == [90]
    qtbot.keyClicks(content.options_bar.fields["framework"], "libnone")
    qtbot.keyClick(content.options_bar.fields["framework"], Qt.Key.Key_Return)
    wait_for_tasks(window)
    assert not diff.isVisible() and "fits 'libnone'" in content.message.text()


def test_rail_and_split_options_apply_to_run(window, qtbot, wait_for_tasks, tmp_path):
    path = tmp_path / "run.h5"
    with run_experiment(path, fast=True, duration_s=3, sync=False, target={"stacks_hz": 499}) as run:
        equal_j = index_by_name(run.processes(split="equal"))["camera"]["cpu_energy_j"]
    window.open_files([path])
    wait_for_tasks(window)
    window.pages.show_page(window.profiles)
    content = window.profiles.content

    def enter_options(**texts):
        for key, text in texts.items():
            qtbot.keyClicks(content.options_bar.fields[key], text)
            qtbot.keyClick(content.options_bar.fields[key], Qt.Key.Key_Return)
        wait_for_tasks(window)

    enter_options(processes="camera", split="equal")
    assert content.profile.total.text() == format_si(equal_j, "J")
    enter_options(rail="Fan")
    assert "no rail 'Fan'" in content.message.text()
