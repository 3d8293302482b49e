from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from powermemo_gui.mobility import editing
from powermemo_gui.mobility.draft import ScenarioDraft

TEXT = """# Mine.
AP  office at 0,0   # by the door
wall 5 -10  5 10 ft

start at (1, 0)
repeat 2
\tmove to 30,5 0 speed 5 km/h  # slowly
\twait 1 min
end
"""


def list_changed_lines(new):
    return [line for line in new.split("\n") if line not in TEXT.split("\n")]


@given(st.sampled_from(ScenarioDraft(TEXT).handles), st.floats(-500, 500), st.floats(-500, 500))
def test_moving_a_handle_changes_only_its_coordinates(handle, x_m, y_m):
    new = ScenarioDraft(
        editing.set_values(TEXT, handle.line, dict(zip(handle.keys, (x_m, y_m), strict=True)))
    )
    for before, after in zip(ScenarioDraft(TEXT).handles, new.handles, strict=True):
        assert after[3:] == pytest.approx((x_m, y_m) if before == handle else before[3:], abs=1e-3)
    without_numbers = str.maketrans("", "", "0123456789.,- ")
    assert (
        new.text.translate(without_numbers) == TEXT.translate(without_numbers)
        and len(list_changed_lines(new.text)) <= 1
    )


def test_set_values_preserves_units_comments_and_indents():
    assert list_changed_lines(editing.set_values(TEXT, 7, {"speed": 2})) == [
        "\tmove to 30,5 0 speed 7.2 km/h  # slowly"
    ]
    assert list_changed_lines(editing.set_values(TEXT, 7, {"in": 9})) == ["\tmove to 30,5 0 in 9 s  # slowly"]
    assert list_changed_lines(editing.set_values(TEXT, 2, {"power": 9})) == [
        "AP  office at 0,0 power 9 dBm   # by the door"
    ]


def test_set_pause_preserves_unit():
    assert list_changed_lines(editing.set_pause(TEXT, 7, 30)) == ["\twait 0.5 min"]


def test_added_waypoint_follows_pause_and_inherits_speed():
    assert editing.add_waypoint(TEXT, 4, 5, 7) == (
        TEXT.replace("end\n", "\tmove to 4 5 speed 1.389 m/s\nend\n"),
        9,
    )


def test_split_leg_copies_clauses():
    assert list_changed_lines(editing.split_leg(TEXT, 7, 8, 9)[0]) == ["\tmove to 8 9 speed 5 km/h"]


def test_removed_waypoint_keeps_comment_and_drops_pause():
    assert list_changed_lines(editing.remove_statement(TEXT, 7)) == [
        "\t# slowly"
    ] and "wait" not in editing.remove_statement(TEXT, 7)


def test_file_paths_are_rebased_to_new_directory(tmp_path):
    moved = editing.rebase_file_paths('replay "a.csv" # log\nwait', tmp_path / "logs", tmp_path)
    assert moved == 'replay "logs/a.csv" # log\nwait'
    assert (
        editing.rebase_file_paths(moved, tmp_path, Path("/else"))
        == f'replay "{tmp_path}/logs/a.csv" # log\nwait'
    )
